// What the two graphs share. Whatever can be chosen in one is a target: { element, choice }, with the `place`
// and `reach` of a node or the `route` of a line. No line enters the reach of a node that it does not join.

const KEY_MOVES = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const MOUSE_SLACK_PIXELS = 6;
const FINGER_SLACK_PIXELS = 20;

function wire(attributes, route, rounding) {
  return svg("g", attributes, svg("path", { class: "wire", d: pathOf(route, rounding) }));
}

/** A node's outline: a circle, or a polygon whose corners are given in radii. */
function outline(radius, corners) {
  if (!corners) return svg("circle", { class: "shape", r: radius });
  const points = corners.map(([x, y]) => `${x * radius},${y * radius}`);
  return svg("polygon", { class: "shape", points: points.join(" ") });
}

/** As much of an agent's name as fits in a node. */
function nameInNode(name, fontSize) {
  return svg("text", { class: "name", "font-size": fontSize }, name.slice(0, 3));
}

/** Let a pointer choose the nearest target, whichever is drawn on top, and the keyboard choose a node. */
function makeChoosable(canvas, nodes, lines, choose) {
  let hovered;
  let pressed;
  function hover(target) {
    hovered?.element.classList.remove("hovered");
    hovered = target;
    hovered?.element.classList.add("hovered");
    canvas.classList.toggle("points", Boolean(hovered));
  }

  // These are assigned, not added, so that they replace those of the episode before.
  canvas.onpointermove = (event) => hover(targetAt(canvas, event, nodes, lines));
  canvas.onpointerleave = () => hover(undefined);
  // A phone's browser moves a click to what it guesses was meant, but tells truly where the finger came down.
  canvas.onpointerdown = (event) => (pressed = targetAt(canvas, event, nodes, lines));
  canvas.onclick = (event) => {
    const target = pressed ?? nodes.find(({ element }) => element.contains(event.target));
    pressed = undefined;
    if (target) choose(target.choice);
  };
  canvas.onpointercancel = () => (pressed = undefined);
  makeWalkable(nodes, choose);
}

/** What a pointer means. A finger covers many lines at once, so it means a node if it touches any. */
function targetAt(canvas, event, nodes, lines) {
  const fromScreen = canvas.getScreenCTM().inverse();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(fromScreen);
  const isFinger = event.pointerType === "touch";
  const pixel = fromScreen.a / visualViewport.scale;
  const slack = (isFinger ? FINGER_SLACK_PIXELS : MOUSE_SLACK_PIXELS) * pixel;

  const node = nearest(nodes, ({ place }) => distance([x, y], place));
  if (node && node.gap <= Math.max(node.reach, isFinger ? slack : 0)) return node;
  const line = nearest(lines, ({ route }) => distanceToRoute([x, y], route));
  const nodeGap = node ? node.gap - node.reach : Infinity;
  if (line && line.gap <= Math.min(slack, nodeGap)) return line;
  return nodeGap <= slack ? node : undefined;
}

/** The target with the least gap, together with that `gap`. */
function nearest(targets, gapOf) {
  let best;
  for (const target of targets) {
    const gap = gapOf(target);
    if (!best || gap <= best.gap) best = { ...target, gap };
  }
  return best;
}

/** Make a graph one stop for the Tab key, however many nodes it has. The arrow keys move within it. */
function makeWalkable(nodes, choose) {
  const elements = nodes.map(({ element }) => element);
  nodes.forEach(({ element, choice }, index) => {
    fill(element, { role: "button", tabindex: index === 0 ? 0 : -1 });
    element.addEventListener("keydown", (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return; // Alt and an arrow is the browser's Back.
      if (event.key in KEY_MOVES) {
        const next = elements.at((index + KEY_MOVES[event.key]) % elements.length);
        for (const other of elements) other.setAttribute("tabindex", other === next ? 0 : -1);
        next.focus();
        event.preventDefault();
      } else if (event.key === "Enter" || event.key === " ") {
        choose(choice);
        event.preventDefault();
      }
    });
  });
}
