// The causal graph: one column of broadcasts for each step. Lengths are in pixels.

const HEADING_HEIGHT = 38;
const LEAST_COLUMN_WIDTH = 68;
const LEAST_ROW_HEIGHT = 16;
const LANE_HEIGHT = 5;
const ANSWER_HALF_WIDTH = 26;
const CORNER_ROUNDING = 6;
const BOTTOM_MARGIN = 12;
const SQUARE = [
  [-1, -1],
  [1, -1],
  [1, 1],
  [-1, 1],
];

/** Draw the graph, and return the function that shows a step on it. */
function drawCauses(episode, choose) {
  const { broadcasts, steps } = episode;
  const canvas = byId("causes");
  const scroller = canvas.parentNode;
  const layout = layOutCauses(episode, scroller.clientWidth);

  const largest = Math.max(0, ...broadcasts.map(({ attribution }) => Math.abs(attribution ?? 0)));
  const nodes = broadcasts.map((_, number) => drawBroadcast(episode, number, layout, largest));
  const causes = broadcasts.flatMap((_, number) => drawLinesToParents(episode, number, layout));
  const feeds = drawLinesToAnswer(episode, layout);
  const drawn = [
    ...feeds,
    ...[...causes, ...nodes].map(({ element }) => element),
    ...nodes.flatMap(({ tags }) => tags),
  ];

  canvas.replaceChildren();
  const size = { width: layout.width, height: broadcasts.length ? layout.height : 0 };
  fill(canvas, size, [drawAfterReport(episode, layout), drawStepHeadings(steps, layout), drawn]);
  if (feeds.length) {
    const [x, y] = layout.answer;
    canvas.append(svg("text", { class: "tag", x, y, "font-size": 13 }, "answer"));
  }
  makeChoosable(canvas, nodes, causes, choose);
  byId("causes-note").textContent = explainCauses(episode);

  return ({ step, milliseconds }) => {
    if (milliseconds)
      scroller.scrollLeft = steps.indexOf(step) * layout.columnWidth - scroller.clientWidth / 2;
    for (const element of drawn) element.classList.toggle("later", Number(element.dataset.step) > step);
  };
}

/**
 * The graph's measurements, each broadcast's place, and the routes of its lines.
 *
 * A line climbs or falls only between columns. It crosses a column in a lane, which is a thin row that all
 * the lines from one broadcast share. So no line meets a node that it does not join.
 */
function layOutCauses(episode, availableWidth) {
  const { broadcasts, steps } = episode;
  const items = causalItems(episode);
  const columnCount = Math.max(steps.length, ...items.map(({ column }) => column + 1));
  const columnWidth = Math.max(LEAST_COLUMN_WIDTH, availableWidth / columnCount);
  const columns = Array.from({ length: columnCount }, () => []);
  for (const item of items) columns[item.column].push(item);
  const rowCount = Math.max(2, ...columns.map((column) => column.length));
  const rowHeight = Math.max(LEAST_ROW_HEIGHT, Math.min(40, 560 / rowCount));
  const radius = Math.min(12, 0.3 * rowHeight);

  // An item's track is its own row, and then its lane in each column that its lines cross. A row's `sources`
  // are the rows of the column before that lead to it.
  const tracks = items.map(() => []);
  const rowsOfColumn = columns.map(() => []);
  const rowAt = (number, column) => tracks[number][column - items[number].column];
  items.forEach(({ column, parents }, number) => {
    const row = { height: rowHeight, sources: [] };
    tracks[number].push(row);
    rowsOfColumn[column].push(row);
    for (const parent of parents) {
      for (let crossed = items[parent].column + tracks[parent].length; crossed < column; crossed++) {
        const lane = { height: LANE_HEIGHT, sources: [tracks[parent].at(-1)] };
        tracks[parent].push(lane);
        rowsOfColumn[crossed].push(lane);
      }
      row.sources.push(rowAt(parent, column - 1));
    }
  });
  const bodyHeight = Math.max(2 * rowHeight, ...rowsOfColumn.map(heightOf));
  for (const rows of rowsOfColumn) stack(rows, bodyHeight);

  const answer = items[broadcasts.length];
  const xOf = (column) => (column + 0.5) * columnWidth;
  const halfWidth = (column) => (column === answer?.column ? ANSWER_HALF_WIDTH : 1.4 * radius + 3);
  const places = items.map(({ column }, number) => [xOf(column), tracks[number][0].y]);

  function route(parent, child) {
    const points = [places[parent]];
    const last = items[child].column;
    for (let column = items[parent].column; column < last; column++) {
      const nextY = column + 1 === last ? places[child][1] : rowAt(parent, column + 1).y;
      points.push([xOf(column) + halfWidth(column), rowAt(parent, column).y]);
      points.push([xOf(column + 1) - halfWidth(column + 1), nextY]);
    }
    return items[child] === answer ? points : [...points, places[child]];
  }

  return {
    places,
    route,
    answer: places[broadcasts.length],
    radius,
    columnWidth,
    width: columnCount * columnWidth,
    height: HEADING_HEIGHT + bodyHeight + BOTTOM_MARGIN,
  };
}

/** Each broadcast as { column, parents }, and after them the answer if it has leaves. */
function causalItems({ broadcasts, reportStep, steps }) {
  const items = broadcasts.map(({ step, parents }) => ({ column: steps.indexOf(step), parents }));
  const leaves = [...broadcasts.keys()].filter((number) => broadcasts[number].leaf_of.length > 0);
  if (!leaves.length) return items;
  const reportColumn = steps.includes(reportStep) ? steps.indexOf(reportStep) : steps.length;
  const column = Math.max(reportColumn, ...leaves.map((leaf) => items[leaf].column + 1));
  return [...items, { column, parents: leaves }];
}

const heightOf = (rows) => rows.reduce((sum, { height }) => sum + height, 0);

/** Give a column's rows their `y`, in the order of the rows that lead to them, so that few lines cross. */
function stack(rows, bodyHeight) {
  const pull = ({ sources }) => sources.reduce((sum, { y }) => sum + y, 0) / (sources.length || 1);
  rows.sort((a, b) => pull(a) - pull(b));
  const stretch = Math.min(2, bodyHeight / heightOf(rows));
  let top = HEADING_HEIGHT + (bodyHeight - stretch * heightOf(rows)) / 2;
  for (const row of rows) {
    row.y = top + (stretch * row.height) / 2;
    top += stretch * row.height;
  }
}

/** The class that colours a broadcast and its causes by the sign of its attribution. */
function creditClass({ attribution }) {
  if (attribution > 0) return "earned";
  return attribution < 0 ? "blamed" : "";
}

/** A target whose size grows with its attribution, up to the episode's `largest`, with that as its tag. */
function drawBroadcast(episode, number, { places, radius }, largest) {
  const broadcast = episode.broadcasts[number];
  const { agent, step, attribution } = broadcast;
  const name = episode.names[agent];
  const isLeaf = broadcast.leaf_of.length > 0;
  const isCredited = Boolean(attribution);
  const growth = isCredited ? 0.45 * Math.sqrt(Math.abs(attribution) / largest) : 0;
  const size = radius * (0.9 + growth);
  const when = `Agent ${name} at step ${step}`;
  const label = isCredited ? `${when}. ${credit(episode, broadcast)}` : when;
  const [x, y] = places[number];
  const element = svg(
    "g",
    {
      class: `node ${creditClass(broadcast)} ${isLeaf ? "leaf" : ""}`,
      "data-step": step,
      "aria-label": label,
      transform: `translate(${x} ${y})`,
    },
    svg("title", {}, label),
    outline(size, isLeaf ? SQUARE : null),
    radius >= 8 && nameInNode(name, Math.min(10.5, 1.1 * radius)),
  );
  const beside = { class: "tag", "data-step": step, x: x + size + 17, y: y - 9, "font-size": 11 };
  const tags = isCredited ? [svg("text", beside, attribution.toFixed(2))] : [];
  const reach = (isLeaf ? Math.SQRT2 * size : size) + 1;
  return { element, tags, place: [x, y], reach, choice: { agent, step } };
}

function drawLinesToParents({ broadcasts }, number, layout) {
  const child = broadcasts[number];
  return child.parents.map((parent) => {
    const route = layout.route(parent, number);
    const attributes = { class: `cause ${creditClass(child)}`, "data-step": child.step };
    const choice = { edge: [broadcasts[parent].agent, child.agent], message: parent };
    return { element: wire(attributes, route, CORNER_ROUNDING), route, choice };
  });
}

/** A dashed line from each leaf to just short of the word "answer". */
function drawLinesToAnswer({ broadcasts }, layout) {
  return broadcasts.flatMap(({ leaf_of: leafOf, step }, number) => {
    if (!leafOf.length) return [];
    return wire({ class: "feeds", "data-step": step }, layout.route(number, broadcasts.length), CORNER_ROUNDING);
  });
}

/** The word "report" under its step, and a shade over the steps after it. */
function drawAfterReport({ reportStep, steps }, { columnWidth, width, height }) {
  if (!steps.includes(reportStep)) return [];
  const x = (steps.indexOf(reportStep) + 1) * columnWidth;
  const heading = (text, middle) => svg("text", { class: "axis", x: middle, y: 27 }, text);
  const report = heading("report", x - columnWidth / 2);
  if (reportStep === steps.at(-1)) return [report];
  const shade = svg("rect", { class: "after-report", x, y: 0, width: width - x, height });
  return [shade, report, heading("after it", x + columnWidth / 2)];
}

function drawStepHeadings(steps, { columnWidth }) {
  return steps.map((step, index) =>
    svg("text", { class: "axis", x: (index + 0.5) * columnWidth, y: 12 }, `step ${step}`),
  );
}

function explainCauses({ broadcasts, isAfterReport }) {
  if (!broadcasts.length) return "Nobody broadcast in this episode.";
  const classes = new Set(broadcasts.map(creditClass));
  const sentences = [
    "Each node is a broadcast, named after its sender, and lines on its left lead to its causes.",
    "Squares are leaves: they fed the answer.",
  ];
  if (classes.has("earned")) sentences.push("Blue nodes earned the attribution beside them.");
  if (classes.has("blamed"))
    sentences.push("Orange nodes have a negative attribution, for leading to a mistake.");
  if (broadcasts.some(isAfterReport)) sentences.push("The shaded talk came after the report, and earns nothing.");
  return sentences.join(" ");
}
