// Works the report's controls, and leaves what it saw on the body for test_report_page.py.
(async () => {
  const $ = (selector) => document.querySelector(selector);
  const lit = (id) => $(id).getContext("2d").getImageData(0, 0, 900, 900).data
    .filter((value, i) => i % 4 === 1 && value > 60).length;

  function meanColumnOfCells(frame) {
    goTo(null, frame);
    const columns = [];
    for (let y = 0; y < 900; y += 5) for (let x = 0; x < 900; x += 5) if (sceneView.cellAt(x, y)) columns.push(x);
    return columns.reduce((a, b) => a + b) / columns.length;
  }

  const seen = { errors, images: document.images.length, title: $("h1").textContent };
  await sliceView.draw();
  Object.assign(seen, { slice: lit("#slice"), scene: lit("#scene"), tracks: $("#tree").querySelectorAll(".track").length });
  if (seen.tracks) {
    seen.under = sliceView.cellAt(180, 250);
    seen.drift = [false, true].map((steady) => {
      $("#steady").checked = steady;
      return meanColumnOfCells(3) - meanColumnOfCells(0);
    });
    $("#tree [data-cell='1']").dispatchEvent(new MouseEvent("click", { bubbles: true }));
    seen.selection = $("#selection").textContent;
    $("#review tbody tr").click();
    seen.reviewed = [$("#frame-text").value, $("#review td:nth-child(2)").textContent];
  }
  for (const colouring of ["family", "speed"]) {
    $("#colouring").value = colouring;
    draw();
  }
  document.body.dataset.seen = JSON.stringify(seen);
})();
