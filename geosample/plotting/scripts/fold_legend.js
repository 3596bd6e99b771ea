// A legend, with a menu that switches between all folds and the rows' roles in one fold.
// Each fold has one digit per row, its position in `roles`. All texts are escaped HTML.
function (map, rows, { folds, roles, noFold, notes }) {
  const byFold = rows.options.style;
  const foldColours = new Map();
  rows.eachLayer(({ feature }) => {
    foldColours.set(feature.properties.fold, byFold(feature).fillColor);
  });

  const box = L.DomUtil.create("div", "leaflet-bar fold-legend");
  box.style.cssText = "background: white; padding: 8px; font-size: 13px; max-width: 260px";
  L.DomEvent.disableClickPropagation(box).disableScrollPropagation(box);
  const menu = L.DomUtil.create("select", "", box);
  menu.style.cssText = "width: 100%; margin-bottom: 6px";
  menu.setAttribute("aria-label", "Fold to show");
  menu.innerHTML = ["All folds", ...folds.map((fold) => `Fold ${fold.name}`)]
    .map((name) => `<option>${name}</option>`)
    .join("");
  const list = L.DomUtil.create("div", "", box);
  list.style.cssText = "max-height: 55vh; overflow-y: auto; overflow-wrap: anywhere";
  L.DomUtil.create("small", "", box).innerHTML = notes.join("<br>");

  function show() {
    const fold = folds[menu.selectedIndex - 1];
    const byRole = (feature) => {
      const colour = roles[fold.roles[feature.id]][1];
      return { ...byFold(feature), color: "#444", weight: 0.6, fillColor: colour, fillOpacity: 1 };
    };
    // Leaflet returns to this style when the pointer leaves a feature.
    rows.options.style = fold ? byRole : byFold;
    rows.setStyle(rows.options.style);
    const entries = fold
      ? roles.map(([role, colour], n) => [`${role} (${fold.counts[n]})`, colour]).reverse()
      : [...folds.map(({ name }) => name), noFold]
          .filter((name) => foldColours.has(name))
          .map((name) => [name, foldColours.get(name)]);
    list.innerHTML = entries
      .map(([name, colour]) => `<div><span style="color: ${colour}">&#11044;</span> ${name}</div>`)
      .join("");
  }

  menu.selectedIndex = folds.length === 1 ? 1 : 0;
  menu.onchange = show;
  show();
  Object.assign(L.control({ position: "bottomright" }), { onAdd: () => box }).addTo(map);
}
