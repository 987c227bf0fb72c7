// Every page works without this. It adds the reader's time zone, and further rows in a list.

const { zone, home, fresh } = document.documentElement.dataset;
const ours = Intl.DateTimeFormat().resolvedOptions().timeZone;
const cookie = `stagework_zone=${encodeURIComponent(ours)}`;
const isKept = () => document.cookie.split("; ").includes(cookie);

if (zone && !isKept()) {
  document.cookie = `${cookie}; path=${home}; max-age=31536000; samesite=lax`;
  if (isKept() && zone !== ours && fresh === "yes") location.reload();
}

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
