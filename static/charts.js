// Draws each [data-chart] from the plotly figure inside it, in the page's own colours.

for (const plot of document.querySelectorAll("[data-chart]:not(.js-plotly-plot)")) {
  const { data, layout, links } = JSON.parse(plot.querySelector("script").textContent);
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const draw = () => {
    const card = getComputedStyle(plot.closest(".card"));
    const muted = dark.matches ? "#9ca6b6" : "#5b6474";
    const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: card.borderTopColor };
    const themed = {
      ...layout,
      font: { family: card.fontFamily, size: 12, color: muted },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      margin: { t: 8, r: 12, b: 8, l: 8, pad: 6, ...layout.margin },
      showlegend: false,
      hoverlabel: { bgcolor: card.backgroundColor, bordercolor: muted, font: { color: card.color }, namelength: -1 },
      xaxis: { ...axis, showgrid: false, tickangle: 0, nticks: Math.max(3, Math.floor(plot.clientWidth / 110)), ...layout.xaxis },
      yaxis: { ...axis, tickprefix: "$", tickformat: ",~r", rangemode: "tozero", nticks: 6, ...layout.yaxis },
    };
    Plotly.react(plot, data, themed, { responsive: true, displayModeBar: false, showSendToCloud: false });
  };
  draw();
  if (links) plot.on("plotly_click", ({ points }) => location.assign(links[points[0].pointIndex]));
  plot.classList.toggle("linked", Boolean(links));
  addEventListener("resize", draw); // the number of dates that fit depends on the width
  dark.addEventListener("change", draw);
}
