// What every page needs: making elements, unpacking its data, and its download links.
// Text only ever enters the page as text nodes, so a model's or a user's words cannot become markup.

const byId = (id) => document.getElementById(id);

/** Give a node attributes and children. Lists of children are flattened, and null and false are left out. */
function fill(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function saveFile(blob, name) {
  html("a", { href: URL.createObjectURL(blob), download: name }).click();
}

/** The data that page.py gzipped into the element with this id, as a Response. */
function unpack(id) {
  const bytes = bytesOf(byId(id).textContent);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// A figure's SVG link takes the address of its picture, so that the page holds each picture once.
for (const link of document.querySelectorAll("a.svg")) {
  link.href = link.closest("figure").querySelector("img").src;
}

for (const button of document.querySelectorAll("[data-table]")) {
  button.addEventListener("click", async () => {
    saveFile(await unpack(button.dataset.table).blob(), button.dataset.table);
  });
}
