// Lists: choosing rows, keys to move among them, filters that apply at once, and coming back to the same place.

const offeredBy = (box) => JSON.parse(box.value)[4]; // see `Pick`

function showChoice() {
  const boxes = all("[name=pick][type=checkbox]");
  const chosen = boxes.filter((box) => box.checked);
  for (const count of all("[data-chosen]")) count.textContent = chosen.length;
  for (const button of all("#many [name=action]")) {
    button.hidden = !chosen.some((box) => offeredBy(box).includes(button.value));
  }
  for (const every of all("[data-choose-all]")) {
    every.checked = chosen.length > 0 && chosen.length === boxes.length;
    every.indeterminate = chosen.length > 0 && !every.checked;
  }
}

// A keyboard changes a drop-down list with each arrow key, so there the filters wait for Enter or the button.
let usesPointer = false;
addEventListener("pointerdown", () => (usesPointer = true));
addEventListener("keydown", () => (usesPointer = false));

addEventListener("change", ({ target }) => {
  if (target.matches("[data-choose-all]")) all("[name=pick]").forEach((box) => (box.checked = target.checked));
  if (target.matches("[data-choose-all], [name=pick]")) showChoice();
  if (target.matches("[data-applies]") && usesPointer) target.form.requestSubmit();
  if (target.matches("[data-shortcuts]")) localStorage.setItem("stagework:shortcuts", target.checked ? "on" : "off");
});

const hasShortcuts = () => localStorage.getItem("stagework:shortcuts") !== "off";

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !["j", "k", "x", "/"].includes(key)) return;
  if (target.matches("input:not([type=checkbox]), textarea, select") || !hasShortcuts()) return;
  const rows = all(".rows > li");
  const at = rows.indexOf(target.closest("li"));
  const moves = { j: rows[at + 1], k: rows[Math.max(at - 1, 0)] };
  const next = key === "/" ? document.querySelector("[type=search]") : moves[key]?.querySelector(".cover");
  if (key === "x") rows[at]?.querySelector("[name=pick]")?.click();
  if (next) event.preventDefault();
  next?.focus();
});

// After a claim or a decision, the list is where it was, and the keyboard is on the row that took the task's place.
const listAddress = () => location.pathname + location.search;

function rememberPlace({ target }) {
  const row = target.closest(".rows > li");
  if (!document.querySelector("main .filters") || !(row || target.closest("#many"))) return;
  storage.set("place", { address: listAddress(), top: scrollY, row: all(".rows > li").indexOf(row) });
}
addEventListener("click", rememberPlace);

whenReady(() => {
  all("[data-shortcuts]").forEach((box) => (box.checked = hasShortcuts()));
  const place = storage.get("place");
  if (!("confirmed" in page) || place?.address !== listAddress()) return;
  const links = all(".rows .cover");
  links[Math.min(place.row, links.length - 1)]?.focus({ preventScroll: true });
  scrollTo(0, place.top);
});
