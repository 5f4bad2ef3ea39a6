// The theme and the keyboard, for the dashboard and the report. Pages work without this.
"use strict";
{
  const root = document.documentElement;
  const visible = (selector) =>
    [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
  const served = location.protocol === "http:";
  if (served && localStorage.theme) root.dataset.theme = localStorage.theme;

  document.addEventListener("click", (event) => {
    if (event.target.closest("[data-theme-switch]")) {
      const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
      root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
      if (served) localStorage.theme = root.dataset.theme;
    } else if (!event.target.closest("a, summary") && getSelection().isCollapsed) {
      event.target.closest(".list tr")?.querySelector("[data-row]")?.click();
    }
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest("input, select, textarea")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const target = visible("[data-key]").find((it) => it.dataset.key === event.key);
    const step = { j: 1, k: -1 }[event.key];
    if (target) {
      target.matches("input") ? target.focus() : target.click();
    } else if (step) {
      const rows = visible("[data-row]");
      rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
    } else {
      return;
    }
    event.preventDefault();
  });
}
