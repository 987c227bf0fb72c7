// Keeps what is typed into a `form[data-draft]` until the server has confirmed it.
//
// The browser's own restoring is off, since it would put old values into a new page as if they had been typed.
// A draft has only the fields that were changed, each with the marks of what it showed, so the server can merge it.

const draftKey = (form) => `draft:${page.reader}:${location.pathname}:${form.dataset.draft}`;
const controlsOf = (field) => (field.matches("[name]") ? [field] : all("[name]:not([type=file])", field));
const isChoice = (control) => ["radio", "checkbox"].includes(control.type);
const valuesOf = (field) => controlsOf(field).filter((one) => !isChoice(one) || one.checked).map((one) => [one.name, one.value]);
const nameOf = (field) => field.dataset.field ?? field.name;
const firstValues = new WeakMap();

function fieldsOf(form) {
  const lone = all("[name]:not([type=hidden], [type=radio], button, [data-field] *)", form);
  return [...all("[data-field]", form), ...lone];
}

function changedFields(form) {
  const isChanged = (field) => "touched" in field.dataset || firstValues.get(field) !== JSON.stringify(valuesOf(field));
  return fieldsOf(form).filter(isChanged);
}

function saveDraft(form) {
  const fields = changedFields(form).map((field) => [nameOf(field), valuesOf(field)]);
  storage.set(draftKey(form), fields.length ? Object.fromEntries(fields) : null);
}

function restoreDraft(form, draft) {
  for (const field of fieldsOf(form).filter((one) => Object.hasOwn(draft, nameOf(one)))) {
    const values = draft[nameOf(field)];
    for (const list of all("[data-rows]", field)) {
      all(":scope > .row", list).forEach((row) => row.remove());
      for (const [name] of values) {
        const [, owner, number] = name.match(/^(.*)\[(\d+)\]$/) ?? [];
        if (owner === list.dataset.rows) addRow(list, number);
      }
    }
    for (const control of controlsOf(field)) {
      const own = values.filter(([name]) => name === control.name).map(([, value]) => value);
      if (isChoice(control)) control.checked = own.includes(control.value);
      else if (own.length) control.value = own[0];
    }
  }
  form.closest("details")?.setAttribute("open", "");
}

function tell(form, kind) {
  form.querySelector(".draft")?.remove();
  form.prepend(document.getElementById("draft-notices").content.querySelector(`[data-kind=${kind}]`).cloneNode(true));
}

// What was typed, for a page that can no longer show the form.
function typedTexts(form) {
  const filled = changedFields(form).flatMap(controlsOf).filter((one) => one.type !== "hidden" && one.value.trim());
  return filled.filter((one) => !isChoice(one) || one.checked).map((one) => {
    const label = one.labels[0].firstChild.textContent.trim();
    if (isChoice(one)) return [one.closest("fieldset")?.firstElementChild.firstChild.textContent ?? "", one.labels[0].textContent];
    return [label, one.selectedOptions?.[0].text ?? one.value];
  });
}

function showTyped(place, texts) {
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent, className: "text", dir: "auto" });
  place.querySelector("dl").replaceChildren(...texts.flatMap(([label, text]) => [element("dt", label), element("dd", text)]));
  place.hidden = false;
}

// A form that starts a case keeps its key through Back, so that sending it again starts no second one.
function keepKey(form) {
  const once = form.elements.once;
  if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") once.value = history.state?.once ?? once.value;
  history.replaceState({ once: once.value }, "");
  return storage.get(`started:${once.value}`);
}

function openForm(form, sent) {
  for (const field of fieldsOf(form)) firstValues.set(field, JSON.stringify(valuesOf(field)));
  const draft = storage.get(draftKey(form));
  const wasSent = sent?.key === draftKey(form);
  const started = "starts" in form.dataset && keepKey(form);
  if (wasSent) storage.set("sent", null);
  if (wasSent && page.method === "POST") {
    // The server has put it back, merged with any changes.
    for (const field of fieldsOf(form)) if (field.name && draft?.[field.name]) field.dataset.touched = "";
    saveDraft(form);
  } else if (started) {
    restoreDraft(form, started);
    tell(form, "started");
  } else if (draft && "starts" in form.dataset && !wasSent && performance.getEntriesByType("navigation")[0]?.type === "navigate") {
    tell(form, "offered"); // whoever asks for a new case may want an empty form
  } else if (draft) {
    restoreDraft(form, draft);
    tell(form, "restored");
  }
}

whenReady(() => {
  let sent = storage.get("sent");
  if (sent && "confirmed" in page) {
    if (sent.once) storage.set(`started:${sent.once}`, storage.get(sent.key) ?? {});
    storage.set(sent.key, null);
    storage.set("sent", (sent = null));
  }
  const forms = all("form[data-draft]");
  forms.forEach((form) => openForm(form, sent));
  const place = document.querySelector("[data-unsaved]");
  const lostTexts = sent?.texts.filter(([, text]) => !forms.some((form) => draftKey(form) === sent.key && hasText(form, text)));
  if (place && lostTexts?.length && [sent.reader, ""].includes(page.reader)) showTyped(place, lostTexts);
});

function hasText(form, text) {
  return form.textContent.includes(text.trim()) || [...form.elements].some((one) => one.value?.includes(text.trim()));
}

addEventListener("input", ({ target }) => target.closest("form[data-draft]") && saveDraft(target.closest("form")));

addEventListener("submit", ({ target: form }) => {
  if (form.matches("[data-forgets]")) return sessionStorage.clear();
  if (form.matches("[data-repeats]")) return;
  if (!form.matches("[data-draft]")) return storage.set("sent", null);
  saveDraft(form);
  if (form.elements.stay) {
    form.elements.stay.value = all("form[data-draft]").some((other) => other !== form && changedFields(other).length) ? "yes" : "";
  }
  const once = "starts" in form.dataset ? form.elements.once.value : null;
  storage.set("sent", { key: draftKey(form), reader: page.reader, once, texts: typedTexts(form) });
});

addEventListener("click", ({ target }) => {
  const form = target.closest("form[data-draft]");
  if (!form) return;
  if (target.closest("[data-restore]")) {
    restoreDraft(form, storage.get(draftKey(form)) ?? {});
    tell(form, "restored");
  } else if (target.closest("[data-discard]")) {
    storage.set(draftKey(form), null);
  }
});
