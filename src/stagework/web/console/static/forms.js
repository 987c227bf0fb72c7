// Controls: the size of a file, the rows of a list, and people to pick.

// The server would refuse the whole form, and with it all that was typed.
addEventListener("change", ({ target }) => {
  if (!target.dataset.maxSize) return;
  const large = [...target.files].find((file) => file.size > Number(target.dataset.maxSize));
  target.setCustomValidity(large ? `${large.name} is too large.` : "");
  target.reportValidity();
});

function addRow(list, number) {
  const template = list.querySelector(":scope > template");
  const row = template.content.firstElementChild.cloneNode(true);
  for (const element of all("*", row)) {
    for (const name of ["name", "id", "for", "aria-describedby"]) {
      const value = element.getAttribute(name);
      if (value) element.setAttribute(name, value.replaceAll("[new]", `[${number}]`));
    }
  }
  // A number is never used twice, since the server knows a row by it.
  list.dataset.nextRow = Math.max(list.dataset.nextRow, Number(number) + 1);
  template.before(row);
  numberRows(list);
  return row;
}

function numberRows(list) {
  all(":scope > .row", list).forEach((row, n) => {
    for (const number of all("[data-row-number]", row)) number.textContent = n + 1;
  });
}

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-add-row], [data-remove-row]");
  if (!button) return;
  const list = button.closest("[data-rows]");
  if (button.matches("[data-add-row]")) {
    addRow(list, list.dataset.nextRow).querySelector("input:not([type=hidden]), select, textarea").focus();
  } else {
    button.closest(".row").remove();
    numberRows(list);
    list.querySelector("[data-add-row]").focus();
  }
  list.dispatchEvent(new Event("input", { bubbles: true }));
});

// Offers the directory's people as someone types. With `data-adds-to`, the one chosen becomes a line of that list.
let pendingSearch;
addEventListener("input", ({ target: input }) => {
  if (!input.matches("[data-person]")) return;
  if (!input.list) {
    const list = Object.assign(document.createElement("datalist"), { id: `${input.id}-people` });
    input.after(list);
    input.setAttribute("list", list.id);
  }
  clearTimeout(pendingSearch);
  if (![...input.list.options].some((option) => option.value === input.value)) {
    pendingSearch = setTimeout(() => offerPeople(input), 150);
  } else if (input.dataset.addsTo) {
    const lines = document.getElementById(input.dataset.addsTo);
    lines.value = `${lines.value.trim()}\n${input.value}`.trim();
    input.value = "";
    lines.dispatchEvent(new Event("input", { bubbles: true }));
  }
});

async function offerPeople(input) {
  const text = input.value;
  const address = `${page.home.replace(/\/$/, "")}/api/people?${new URLSearchParams({ text })}`;
  const reply = await fetch(address).catch(() => null);
  if (!reply?.ok) return;
  const { items } = await reply.json();
  if (input.value !== text) return;
  // The label keeps an option in the list when it was found by an address, or without its accents.
  const options = items.map(({ id, name }) => (name ? `${name} (${id})` : id));
  const isPlain = (value) => value.toLowerCase().includes(text.toLowerCase());
  input.list.replaceChildren(...options.map((value) => new Option(isPlain(value) ? "" : `${value}: ${text}`, value)));
}
