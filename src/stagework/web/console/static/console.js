// Every page works without a script. This file has what the others share, the reader's time zone, and double clicks.

const page = document.documentElement.dataset;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const whenReady = (run) => addEventListener("DOMContentLoaded", run);
document.documentElement.classList.add("scripted");

// Kept for as long as the tab is open. A browser may refuse it, or have no room.
const storage = {
  get(key) {
    try { return JSON.parse(sessionStorage.getItem(`stagework:${key}`)); } catch { return null; }
  },
  set(key, value) {
    try {
      if (value === null) sessionStorage.removeItem(`stagework:${key}`);
      else sessionStorage.setItem(`stagework:${key}`, JSON.stringify(value));
    } catch { /* the page works without it */ }
  },
};

{
  const ours = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `stagework_zone=${encodeURIComponent(ours)}`;
  const isKept = () => document.cookie.split("; ").includes(cookie);
  if (!isKept()) {
    document.cookie = `${cookie}; path=${page.home}; max-age=31536000; samesite=lax`;
    if (isKept() && page.zone !== ours && page.method === "GET") location.reload();
  }
}

// The second half of a slow double click would land on whatever the next page has there, so that spot is covered.
const DOUBLE_CLICK = 700; // milliseconds

function cover({ x, y, at }) {
  const left = at + DOUBLE_CLICK - Date.now();
  if (left <= 0 || left > DOUBLE_CLICK) return;
  const shield = Object.assign(document.createElement("div"), { className: "shield" });
  Object.assign(shield.style, { left: `${x}px`, top: `${y}px` });
  document.documentElement.append(shield);
  setTimeout(() => shield.remove(), left);
}

if (storage.get("click")) cover(storage.get("click"));

addEventListener("click", ({ target, detail, clientX: x, clientY: y }) => {
  const button = target.closest("button");
  const sends = button?.type === "submit" && button.form?.getAttribute("method") === "post";
  if (sends && detail) storage.set("click", { x, y, at: Date.now() });
  target.closest("[data-dismiss]")?.closest(".notice").remove();
});

// A confirmation may no longer be true when Back brings its page out of the browser's cache.
addEventListener("pagehide", () => document.getElementById("confirmation")?.remove());
