// A diagram that is wider than its card opens at the case's own stage, or else at the start, and not at an empty corner.

whenReady(() => {
  for (const card of all(".large-diagram")) {
    const stage = card.querySelector(".stage.current") ?? card.querySelector(".stage");
    const [inner, outer] = [stage, card].map((element) => element.getBoundingClientRect());
    card.scrollLeft += inner.left + inner.width / 2 - (outer.left + outer.width / 2);
    card.scrollTop += inner.top + inner.height / 2 - (outer.top + outer.height / 2);
  }
});
