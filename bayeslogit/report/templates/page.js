// What the page does when scripts are on. It's whole without them.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const dataOf = element => JSON.parse(element.querySelector("script").textContent);
const DAY = 86400000;

function percent(p) {
  if (p < 1e-6 || p > 1 - 1e-6) return p < 0.5 ? "under 0.0001%" : "over 99.9999%";
  const decimals = Math.max(1, 1 - Math.floor(Math.log10(100 * Math.min(p, 1 - p))));
  return (100 * p).toFixed(Math.min(decimals, 4)) + "%";
}

function addButton(before, words, act) {
  const button = Object.assign(document.createElement("button"), {type: "button", textContent: words, className: "tool"});
  button.addEventListener("click", async () => {
    button.textContent = (await act()) || words;
    setTimeout(() => (button.textContent = words), 1500);
  });
  before.after(button);
}

// Columns of plain text that line up. East Asian characters take two places.
function aligned(table) {
  const width = text => [...text].length + (text.match(/[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uff00-\uff60]/g) || []).length;
  const rows = [...table.rows].map(row => [...row.cells].map(cell => ({text: cell.textContent.trim(), left: cell.matches(".text")})));
  const widths = rows[0].map((_, j) => Math.max(...rows.map(row => width(row[j].text))));
  const padded = ({text, left}, j) => (left ? text + " ".repeat(widths[j] - width(text)) : " ".repeat(widths[j] - width(text)) + text);
  return rows.map(row => row.map(padded).join("  ").trimEnd()).join("\n");
}

function copy(plain, markup) {
  const fill = event => {
    event.clipboardData.setData("text/plain", plain);
    if (markup) event.clipboardData.setData("text/html", markup);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, {once: true});
  const done = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return done ? "Copied" : "Couldn't copy";
}

function forPasting(table) {
  const copied = table.cloneNode(true);
  copied.setAttribute("style", "border-collapse: collapse");
  // The number format keeps each cell as text in a spreadsheet.
  for (const cell of all("th, td", copied)) cell.setAttribute("style", `padding: 2pt 6pt; text-align: ${cell.matches(".text") ? "left" : "right"}; mso-number-format: '\\@'`);
  return copied.outerHTML;
}

for (const table of all("main table")) addButton(table.parentElement, "Copy table", () => copy(aligned(table), forPasting(table)));
for (const text of all(".copyable")) addButton(text, "Copy text", () => copy(text.textContent));
all("figure img").forEach((image, i) => addButton(image, "Save figure", () => {
  Object.assign(document.createElement("a"), {href: image.src, download: `figure-${i + 1}.svg`}).click();
}));

// A link opens the section that it leads to, and printing opens them all.
const unfold = hash => hash.length > 1 && document.getElementById(hash.slice(1))?.querySelector("details")?.setAttribute("open", "");
for (const link of all("a[href^='#']")) link.addEventListener("click", () => unfold(link.hash));
unfold(location.hash);
addEventListener("beforeprint", () => {
  const folded = all("details:not([open])");
  folded.forEach(one => (one.open = true));
  addEventListener("afterprint", () => folded.forEach(one => (one.open = false)), {once: true});
});

for (const form of all("form.calculator")) {
  const calculate = makeCalculator(dataOf(form)), fields = all("input, select", form), status = form.querySelector(".problem");
  for (const field of all("input[type=date]", form)) {
    for (const name of ["min", "max", "value"]) field[name] = new Date(field.dataset[name] * DAY).toISOString().slice(0, 10);
  }
  const update = () => {
    const wrong = fields.find(field => !field.validity.valid);
    const found = wrong ? null : calculate(fields.map(field => (field.type === "date" ? field.valueAsNumber / DAY : Number(field.value))));
    status.textContent = wrong ? `${wrong.labels[0].firstChild.textContent.trim()}: give a value from ${wrong.min} to ${wrong.max}, the range of the data.`
      : found ? "" : "The data has no rows like this one, so the model gives it no probability.";
    for (const output of all("output", form)) {
      const three = found?.[output.dataset.k];
      output.dataset.figures = three ? three.join() : "";
      output.value = three ? `${percent(three[0])} (${percent(three[1])} to ${percent(three[2])})` : "–";
    }
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", event => event.preventDefault());
  update();
}

for (const form of all("form.slider")) {
  const rows = dataOf(form), slider = form.querySelector("input");
  const update = () => {
    all("output", form).forEach((output, j) => (output.value = rows[slider.value][j]));
    slider.setAttribute("aria-valuetext", rows[slider.value][0]);
  };
  slider.addEventListener("input", update);
  update();
}
for (const part of all(".interactive")) part.hidden = !part.hidden;
