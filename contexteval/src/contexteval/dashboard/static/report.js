// Filters the cases of a report, which has no server to do it. The address holds the filter.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector(".filters");
  const fields = [...form.elements].filter((it) => it.name);

  function apply() {
    const [view, query] = location.hash.split("?");
    if (view.startsWith("#case-")) return scrollTo(0, 0);
    const wanted = new URLSearchParams(query);
    for (const it of fields) if (it.value !== (wanted.get(it.name) ?? "")) it.value = wanted.get(it.name) ?? "";
    const text = (wanted.get("q") ?? "").trim().toLowerCase();
    wanted.delete("q");
    let count = 0;
    for (const row of document.querySelectorAll("[data-facets]")) {
      const facets = JSON.parse(row.dataset.facets);
      const fits = [...wanted].every(([name, value]) => facets[name]?.includes(value));
      row.hidden = !(fits && row.textContent.toLowerCase().includes(text));
      count += !row.hidden;
    }
    document.querySelector("#count").textContent = `${count} case${count === 1 ? "" : "s"}`;
  }

  for (const name of ["input", "submit"]) {
    form.addEventListener(name, (event) => {
      event.preventDefault();
      const chosen = fields.filter((it) => it.value).map((it) => [it.name, it.value]);
      location.replace(`#run?${new URLSearchParams(chosen)}`);
    });
  }
  addEventListener("hashchange", apply);
  apply();
});
