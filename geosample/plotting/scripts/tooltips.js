// Attaches a tooltip, a popup or both to each feature. The texts are escaped HTML.
function (map, features, { texts, tooltip, popup }) {
  features.eachLayer((layer) => {
    const text = texts[layer.feature.id];
    if (tooltip) layer.bindTooltip(text, { sticky: true });
    if (popup) layer.bindPopup(text);
  });
}
