// Brings the `[data-live]` parts of an open page up to date, by asking for the page again.
//
// The feed would not do: it says nothing to a person of a case that they no longer see, or of a deadline that nears.

const SOONEST = 2500, LATEST = 20000, IDLE = 30 * 60000; // milliseconds
let pause = SOONEST, refreshTimer, lastActive = Date.now(), lastPointed = 0;

const signature = (part) => part.textContent + all("[name=etag], [name=pick]", part).map((one) => one.value);
const signatures = new Map();

function scheduleRefresh(delay = pause) {
  clearTimeout(refreshTimer);
  if (signatures.size) refreshTimer = setTimeout(refresh, delay);
}

async function refresh() {
  // A page that nobody uses must not keep a sign-in alive.
  if (document.hidden || Date.now() - lastActive > IDLE) return scheduleRefresh();
  const headers = { "Stagework-Refresh": document.querySelector("[data-since]")?.dataset.since ?? "0" };
  const reply = await fetch(location.href, { headers, redirect: "manual" }).catch(() => null);
  const html = reply && (reply.ok || [401, 404].includes(reply.status)) ? await reply.text().catch(() => "") : "";
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const trouble = document.getElementById("trouble");
  const isDown = !reply || reply.status >= 500;
  const notice = (isDown ? document : fresh).querySelector(isDown ? "#unreachable" : "#while-open")?.content.cloneNode(true) ?? "";
  if (trouble.textContent.trim() !== (notice.textContent ?? "").trim()) trouble.replaceChildren(notice);
  // After a switch of person in another tab, the page would mix two people's views.
  const changed = fresh.documentElement.dataset.reader !== page.reader ? [] : all("[data-live]", fresh).filter((part) => {
    return signatures.has(part.id) && signatures.get(part.id) !== signature(part);
  });
  pause = changed.length ? SOONEST : Math.min(pause * 1.25, LATEST);
  // Nothing moves under a pointer that is about to click, or from under text that is being copied.
  if (Date.now() - lastPointed > 1000 && getSelection().isCollapsed) changed.forEach(replacePart);
  scheduleRefresh();
}

function replacePart(fresh) {
  const old = document.getElementById(fresh.id);
  signatures.set(fresh.id, signature(fresh));
  // A row that has changed has a new value, and so is no longer chosen.
  const chosen = new Set(all("[type=checkbox]:checked", old).map((box) => box.value));
  all("[type=checkbox]", fresh).forEach((box) => (box.checked = chosen.has(box.value)));
  all("details", old).forEach((details, n) => all("details", fresh)[n]?.toggleAttribute("open", details.open));
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const identity = (one) => one.id || one.href || one.textContent;
  old.replaceChildren(...fresh.childNodes);
  if (focused) {
    const same = all("a, button, input, summary", old).find((one) => identity(one) === identity(focused));
    (same ?? old.querySelector("a"))?.focus({ preventScroll: true });
  }
  showChoice();
}

for (const type of ["pointermove", "pointerdown", "keydown"]) {
  addEventListener(type, () => {
    lastActive = Date.now();
    if (type !== "keydown") lastPointed = lastActive;
  });
}

document.addEventListener("visibilitychange", () => {
  lastActive = Date.now();
  if (!document.hidden) scheduleRefresh(0);
});

addEventListener("pageshow", ({ persisted }) => persisted && scheduleRefresh(0));

whenReady(() => {
  for (const part of all("[data-live]")) signatures.set(part.id, signature(part));
  scheduleRefresh();
});
