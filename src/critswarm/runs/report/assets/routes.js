// The geometry of lines. A point is [x, y], and a route is a list of points that straight stretches join.

const MOST_DETOUR_DEPTH = 12;

const distance = ([x1, y1], [x2, y2]) => Math.sqrt((x2 - x1) ** 2 + (y2 - y1) ** 2);
const between = ([x1, y1], [x2, y2], share) => [x1 + share * (x2 - x1), y1 + share * (y2 - y1)];

/** The point of the stretch from `start` to `end` that is nearest to `point`. */
function nearestOnStretch(point, start, end) {
  const dx = end[0] - start[0];
  const dy = end[1] - start[1];
  const share = ((point[0] - start[0]) * dx + (point[1] - start[1]) * dy) / (dx * dx + dy * dy || 1);
  return between(start, end, Math.max(0, Math.min(1, share)));
}

function distanceToRoute(point, route) {
  let least = Infinity;
  for (let i = 1; i < route.length; i++) {
    least = Math.min(least, distance(point, nearestOnStretch(point, route[i - 1], route[i])));
  }
  return least;
}

function routeLength(route) {
  return route.slice(1).reduce((sum, point, i) => sum + distance(route[i], point), 0);
}

/** The point that lies this far along a route. */
function pointAlong(route, travelled) {
  let left = travelled;
  for (let i = 1; i < route.length; i++) {
    const length = distance(route[i - 1], route[i]);
    if (left < length) return between(route[i - 1], route[i], left / length);
    left -= length;
  }
  return route.at(-1);
}

/**
 * A route that keeps `clearance` away from each of the `obstacles`, which are points. It turns aside at the
 * one that is most in its way, and passes it at the distance `berth`, which must be the larger of the two.
 */
function routeAround(start, end, obstacles, clearance, berth, depth = 0) {
  const length = distance(start, end);
  const across = [(start[1] - end[1]) / length, (end[0] - start[0]) / length];
  const offLine = (point) => (point[0] - start[0]) * across[0] + (point[1] - start[1]) * across[1];
  const gapTo = (obstacle) => distance(obstacle, nearestOnStretch(obstacle, start, end));
  // The first test is cheap and rules out most, which matters where everyone is joined to everyone.
  const inTheWay = obstacles.filter((point) => Math.abs(offLine(point)) < clearance && gapTo(point) < clearance);
  if (!inTheWay.length || depth === MOST_DETOUR_DEPTH) return [start, end];

  const worst = inTheWay.reduce((nearest, point) => (gapTo(point) < gapTo(nearest) ? point : nearest));
  const aside = offLine(worst) > 0 ? -berth : berth;
  const turn = [worst[0] + aside * across[0], worst[1] + aside * across[1]];

  const toTurn = routeAround(start, turn, obstacles, clearance, berth, depth + 1);
  const fromTurn = routeAround(turn, end, obstacles, clearance, berth, depth + 1);
  return [...toTurn, ...fromTurn.slice(1)];
}

/** A route as an SVG path, in which each corner is rounded off over up to `rounding` on either side. */
function pathOf(route, rounding) {
  const text = (point) => point.map((value) => value.toFixed(1)).join(",");
  const towards = (corner, other) => between(corner, other, Math.min(0.5, rounding / distance(corner, other)));
  const corners = route
    .slice(1, -1)
    .map((corner, i) => `L${text(towards(corner, route[i]))}Q${text(corner)} ${text(towards(corner, route[i + 2]))}`);
  return `M${text(route[0])}${corners.join("")}L${text(route.at(-1))}`;
}
