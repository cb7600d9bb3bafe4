// Ignores a click on a button that has only just taken the place of another, and tells the
// server whether the mouse is over the cards, so that none is removed from under it.
const JUST_MS = 1500;
const RESTING_MS = 60000; // a mouse that was left lying holds nothing
const BUTTONS = '[data-testid="stButton"] button';

const nameOf = (button) => button.closest('[class*="st-key-"]')?.className.match(/st-key-\S+/)[0];
const covers = (box, { x, y }) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;

export default function ({ parentElement, setStateValue }) {
  const shared = (window.fleetwardSteady ??= start());
  shared.report = (isOver) => setStateValue("is_over_cards", isOver);
  shared.notice = parentElement.querySelector(".ignored-click");
}

function start() {
  const shared = {};
  let places = [];
  let mouse = null;
  let wasOver = false;

  setInterval(() => {
    const now = performance.now();
    places = places.filter((place) => now - place.at < JUST_MS);
    for (const button of document.querySelectorAll(BUTTONS)) {
      places.push({ at: now, name: nameOf(button), box: button.getBoundingClientRect() });
    }
    const cards = document.querySelector(".st-key-cards")?.getBoundingClientRect();
    const isOver = Boolean(cards && mouse && now - mouse.at < RESTING_MS && covers(cards, mouse));
    if (isOver !== wasOver) shared.report((wasOver = isOver));
  }, 100);

  // What the viewer scrolls or resizes moves as they expect.
  for (const type of ["scroll", "resize"]) addEventListener(type, () => (places = []), true);
  addEventListener("pointermove", ({ pointerType, x, y }) => {
    mouse = pointerType === "mouse" ? { x, y, at: performance.now() } : null;
  });
  document.documentElement.addEventListener("pointerleave", () => (mouse = null));
  addEventListener(
    "click",
    (event) => {
      const button = event.detail && event.target.closest?.(BUTTONS); // a key has no detail
      if (button && places.some(({ name, box }) => name !== nameOf(button) && covers(box, event))) {
        event.stopPropagation();
        shared.notice.animate({ visibility: ["visible", "visible"] }, 4000);
      }
    },
    true,
  );
  return shared;
}
