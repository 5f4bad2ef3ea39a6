// Keeps a page current while commands write to the project, without losing the reader's place.
"use strict";
{
  const main = document.querySelector("main");
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const edited = (field) =>
    field.matches("select")
      ? field.selectedIndex !== Math.max(0, [...field.options].findIndex((it) => it.defaultSelected))
      : field.value !== field.defaultValue;
  const busy = () =>
    !getSelection().isCollapsed ||
    document.activeElement.matches("input, select") ||
    [...main.querySelectorAll("input, select")].some(edited) ||
    [...main.querySelectorAll("audio")].some((it) => !it.paused);
  let shown = main.innerHTML;

  async function refresh() {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main");
    if (busy()) return false;
    if (fresh.innerHTML === shown) return true;
    shown = fresh.innerHTML;
    const [before, after] = [main, fresh].map((it) => it.querySelectorAll("details"));
    if (before.length === after.length) after.forEach((it, at) => (it.open = before[at].open));
    const focused = document.activeElement.getAttribute("href");
    main.replaceChildren(...fresh.childNodes);
    const links = [...main.querySelectorAll("a[href]")];
    links.find((it) => it.getAttribute("href") === focused)?.focus({ preventScroll: true });
    return true;
  }

  async function watch() {
    for (let seen = main.dataset.version; ; ) {
      const measure = main.querySelector("[data-measure]")?.dataset.measure;
      try {
        if (measure && !document.hidden) await fetch(measure, { method: "POST" });
        await pause(measure && !document.hidden ? 50 : 1000);
        if (document.hidden || busy()) continue;
        const version = await (await fetch("/version")).text();
        // A killed run writes nothing, so a running one is looked at regardless.
        const stale = version !== seen || main.querySelector(".badge.running");
        if (stale && (await refresh())) seen = version;
      } catch {
        await pause(3000); // The server has stopped, and may come back.
      }
    }
  }

  // Arrow keys change a closed list at each press, so the keyboard applies filters with its button.
  let pointing = false;
  document.addEventListener("pointerdown", () => (pointing = true));
  document.addEventListener("keydown", () => (pointing = false));
  document.addEventListener("change", (event) => {
    if (pointing && event.target.matches(".filters select")) event.target.form.requestSubmit();
  });
  watch();
}
