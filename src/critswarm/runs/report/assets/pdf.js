// Save a figure as a vector PDF, made from its picture when it is asked for, so that the page holds no PDF.
// It reads the part of SVG that draw.py's pictures use. Text becomes the outlines that glyphs.py supplies,
// so the file needs no font. The braces keep these names from the page's other scripts.
{
  const UNITS_PER_EM = 1000;
  const SLANT = 0.19;
  const CAPS = { butt: 0, round: 1, square: 2 };
  const JOINS = { miter: 0, round: 1, bevel: 2 };
  const SHIFTS = { start: 0, middle: 0.5, end: 1 };
  const PLAIN = { fill: "rgb(0, 0, 0)", stroke: "none", "stroke-width": "1", "stroke-linejoin": "round" };

  const numbersIn = (text) => (text?.match(/-?\d*\.?\d+(e[-+]?\d+)?/g) ?? []).map(Number);
  const written = (...numbers) => numbers.map((number) => +number.toFixed(5)).join(" ");
  const colour = (css) => written(...numbersIn(css).map((channel) => channel / 255));
  const coordinate = (node, name) => Number(node.getAttribute(name));
  const stream = (entries, text) => `<< ${entries} /Length ${text.length} >>\nstream\n${text}\nendstream`;

  /** An SVG path as PDF's operators. PDF has no quadratic curve, so each becomes a cubic one. */
  function outline(path) {
    let pen = [];
    return Array.from(path.matchAll(/([MLQCz])([^MLQCz]*)/g), ([, command, text]) => {
      let points = numbersIn(text);
      if (command === "Q") {
        const towardsControl = (end) => end.map((value, axis) => (value + 2 * points[axis]) / 3);
        const end = points.slice(2);
        points = [...towardsControl(pen), ...towardsControl(end), ...end];
      }
      pen = points.slice(-2);
      return `${written(...points)} ${{ M: "m", L: "l", Q: "c", C: "c", z: "h" }[command]}`;
    }).join("\n");
  }

  /** One page's drawing, and the characters and opacities that it refers to. */
  class Drawing {
    operators = [];
    characters = new Set();
    opacities = new Map();

    constructor(picture, glyphs) {
      this.picture = picture;
      this.glyphs = glyphs;
      this.draw(picture.documentElement, PLAIN);
    }

    draw(node, inherited) {
      if (["defs", "metadata"].includes(node.localName)) return;
      const style = { ...inherited };
      for (const name of node.style) style[name] = node.style.getPropertyValue(name);

      this.operators.push("q");
      const matrix = node.transform?.baseVal.consolidate()?.matrix;
      if (matrix) this.transform(matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f);
      if (node.hasAttribute("clip-path")) this.clip(node.getAttribute("clip-path"));

      if (node.localName === "path") {
        this.path(node.getAttribute("d") ?? "", style);
      } else if (node.localName === "use") {
        this.transform(1, 0, 0, 1, coordinate(node, "x"), coordinate(node, "y"));
        this.draw(this.picture.getElementById(node.href.baseVal.slice(1)), style);
      } else if (["text", "tspan"].includes(node.localName) && !node.children.length) {
        this.text(node, style);
      } else {
        for (const child of node.children) this.draw(child, style);
      }
      this.operators.push("Q");
    }

    transform(...matrix) {
      this.operators.push(`${written(...matrix)} cm`);
    }

    clip(url) {
      const box = this.picture.getElementById(url.slice("url(#".length, -1)).firstElementChild;
      const sides = ["x", "y", "width", "height"].map((name) => coordinate(box, name));
      this.operators.push(`${written(...sides)} re W n`);
    }

    path(path, style) {
      const filled = style.fill !== "none";
      const stroked = style.stroke !== "none";
      if (!path || !(filled || stroked)) return;
      const opacity = (part) => written((style.opacity ?? 1) * (style[`${part}-opacity`] ?? 1));
      const state = `<< /ca ${opacity("fill")} /CA ${opacity("stroke")} >>`;
      if (!this.opacities.has(state)) this.opacities.set(state, `/A${this.opacities.size}`);
      this.operators.push(`${this.opacities.get(state)} gs`);
      if (filled) this.operators.push(`${colour(style.fill)} rg`);
      if (stroked) {
        this.operators.push(
          `${colour(style.stroke)} RG ${written(parseFloat(style["stroke-width"]))} w`,
          `${CAPS[style["stroke-linecap"] ?? "butt"]} J ${JOINS[style["stroke-linejoin"]]} j`,
          `[${written(...numbersIn(style["stroke-dasharray"]))}] 0 d`,
        );
      }
      this.operators.push(outline(path), filled && stroked ? "B" : filled ? "f" : "S");
    }

    text(node, style) {
      const characters = [...node.textContent];
      const scale = parseFloat(style["font-size"]) / UNITS_PER_EM;
      const width = characters.reduce((sum, character) => sum + this.glyphs[character].width, 0);
      const left = coordinate(node, "x") - SHIFTS[style["text-anchor"] ?? "start"] * width * scale;
      const slant = ["oblique", "italic"].includes(style["font-style"]) ? SLANT : 0;
      this.transform(scale, 0, slant * scale, -scale, left, coordinate(node, "y"));
      this.operators.push(`${colour(style.fill)} rg`);
      for (const character of characters) {
        this.characters.add(character);
        this.operators.push(`/G${character.codePointAt(0)} Do`);
        this.transform(1, 0, 0, 1, this.glyphs[character].width, 0);
      }
    }
  }

  /** The text of a PDF file with these objects, of which the first is the catalogue. It is all ASCII. */
  function file(objects) {
    let text = "%PDF-1.4\n";
    let index = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
    for (const [place, object] of objects.entries()) {
      index += `${String(text.length).padStart(10, "0")} 00000 n \n`;
      text += `${place + 1} 0 obj\n${object}\nendobj\n`;
    }
    const trailer = `trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${text.length}\n%%EOF\n`;
    return text + index + trailer;
  }

  function pdf(picture, glyphs) {
    const [, , width, height] = numbersIn(picture.documentElement.getAttribute("viewBox"));
    const drawing = new Drawing(picture, glyphs);
    const characters = [...drawing.characters];
    const firstGlyph = 5;
    const forms = characters.map((character, place) => `/G${character.codePointAt(0)} ${firstGlyph + place} 0 R`);
    const states = [...drawing.opacities].map(([state, name]) => `${name} ${state}`);
    const resources = `<< /XObject << ${forms.join(" ")} >> /ExtGState << ${states.join(" ")} >> >>`;
    const form = "/Type /XObject /Subtype /Form /BBox [-2000 -2000 3000 3000] /Resources << >>";
    return file([
      "<< /Type /Catalog /Pages 2 0 R >>",
      "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
      `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 ${width} ${height}] /Contents 4 0 R /Resources ${resources} >>`,
      // SVG's y runs down the page, and PDF's runs up.
      stream("", [`1 0 0 -1 0 ${height} cm`, ...drawing.operators].join("\n")),
      ...characters.map((character) => {
        const path = glyphs[character].outline;
        return stream(form, path && `${outline(path)}\nf`);
      }),
    ]);
  }

  for (const button of document.querySelectorAll("[data-pdf]")) {
    button.addEventListener("click", async () => {
      const [, encoded] = button.closest("figure").querySelector("img").src.split(",");
      const source = new TextDecoder().decode(bytesOf(encoded));
      const picture = new DOMParser().parseFromString(source, "image/svg+xml");
      const text = pdf(picture, await unpack("figure-glyphs").json());
      saveFile(new Blob([text], { type: "application/pdf" }), button.dataset.pdf);
    });
  }
}
