// Every page works without this. It adds the reader's time zone, further rows in a list, people to pick,
// and a check of a file's size.

const { zone, home, fresh } = document.documentElement.dataset;
const ours = Intl.DateTimeFormat().resolvedOptions().timeZone;
const cookie = `stagework_zone=${encodeURIComponent(ours)}`;
const isKept = () => document.cookie.split("; ").includes(cookie);

if (zone && !isKept()) {
  document.cookie = `${cookie}; path=${home}; max-age=31536000; samesite=lax`;
  if (isKept() && zone !== ours && fresh === "yes") location.reload();
}

// The server would refuse the whole form, and with it all that was typed.
addEventListener("change", ({ target }) => {
  if (!target.dataset.maxSize) return;
  const large = [...target.files].find((file) => file.size > Number(target.dataset.maxSize));
  target.setCustomValidity(large ? `${large.name} is too large.` : "");
  target.reportValidity();
});

addEventListener("DOMContentLoaded", () => {
  for (const button of document.querySelectorAll("[data-add-row]")) {
    const list = button.parentElement;
    const template = list.querySelector(":scope > template");
    let next = Number(button.dataset.addRow);
    button.hidden = false;
    button.addEventListener("click", () => {
      const row = template.content.firstElementChild.cloneNode(true);
      for (const element of row.querySelectorAll("*")) {
        for (const name of ["name", "id", "for", "aria-describedby"]) {
          const value = element.getAttribute(name);
          if (value) element.setAttribute(name, value.replaceAll("[new]", `[${next}]`));
        }
      }
      row.querySelector("legend").textContent = `Row ${list.querySelectorAll(":scope > .row").length + 1}`;
      next += 1;
      template.before(row);
      row.querySelector("input, select, textarea").focus();
    });
  }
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
  }
});

async function offerPeople(input) {
  const text = input.value;
  const address = `${home.replace(/\/$/, "")}/api/people?${new URLSearchParams({ text })}`;
  const reply = await fetch(address).catch(() => null);
  if (!reply?.ok) return;
  const { items } = await reply.json();
  if (input.value !== text) return;
  // The label keeps an option in the list when it was found by an address, or without its accents.
  const options = items.map(({ id, name }) => (name ? `${name} (${id})` : id));
  const isPlain = (value) => value.toLowerCase().includes(text.toLowerCase());
  input.list.replaceChildren(...options.map((value) => new Option(isPlain(value) ? "" : `${value}: ${text}`, value)));
}
