"use strict";
// Sorts and filters the checks, and unpacks one when it is first opened.

const list = document.querySelector(".checks");
const search = document.querySelector("#search");
const state = document.querySelector("#state");
const sorters = [...document.querySelectorAll("[data-sort]")];
const checks = [...list.children].map((element, place) => {
  const row = element.firstElementChild;
  const keys = { place, name: row.querySelector("h3").textContent };
  for (const cell of row.querySelectorAll("[data-key]")) {
    keys[cell.dataset.key] = Number(cell.dataset.value);
  }
  const words = [...row.querySelectorAll(".name, .why")].map((part) => part.textContent);
  return { element, keys, text: [...words, element.dataset.words].join(" ").toLowerCase() };
});

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { element, text } of checks) {
    const states = element.dataset.states.split(",");
    const isWanted = !state.value || states.includes(state.value);
    element.hidden = !(isWanted && words.every((word) => text.includes(word)));
    shown += !element.hidden;
  }
  const [some, all] = [shown, checks.length].map((count) => count.toLocaleString("en"));
  document.querySelector("#shown").textContent = `${some} of ${all} shown`;
}

const collator = new Intl.Collator("en", { numeric: true });

// The first press puts the worst first. A check that lacks the figure always comes last.
function sort(button) {
  const key = button.dataset.sort;
  const isReversed = button.dataset.order === "first";
  const isAscending = (key === "place" || key === "name") !== isReversed;
  for (const other of sorters) {
    other.setAttribute("aria-pressed", other === button);
    delete other.dataset.order;
  }
  button.dataset.order = isReversed ? "reversed" : "first";
  const order = (a, b) => (key === "name" ? collator.compare(a, b) : (a > b) - (a < b));
  const sorted = [...checks].sort(({ keys: { [key]: a } }, { keys: { [key]: b } }) =>
    a === undefined || b === undefined
      ? (a === undefined) - (b === undefined)
      : order(a, b) * (isAscending ? 1 : -1),
  );
  list.replaceChildren(...sorted.map((check) => check.element));
}

// What is packed is this page's own markup, in which users' text is escaped already.
async function unpack(inside) {
  const packed = inside.dataset.packed;
  delete inside.dataset.packed;
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  inside.innerHTML = await new Response(stream).text();
}

function reveal() {
  const check = document.getElementById(location.hash.slice(1))?.closest(".check");
  if (check) {
    check.hidden = false;
    check.open = true;
    check.scrollIntoView();
  }
}

list.addEventListener(
  "toggle",
  ({ target }) => {
    const inside = target.querySelector(":scope > [data-packed]");
    if (target.open && inside) unpack(inside);
  },
  true,
);
search.addEventListener("input", filter);
state.addEventListener("change", filter);
for (const button of sorters) button.addEventListener("click", () => sort(button));
addEventListener("hashchange", reveal);
document.querySelector(".filters").hidden = checks.length < 2;
filter();
reveal();
