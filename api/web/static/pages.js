// Conveniences only: every page works without this file.

const SHORTEST_DRAG = 8;

function offerOwnTimeZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const field = document.querySelector(".zone input[name=timezone]");
  const zones = document.getElementById("zones");
  zones.append(...Intl.supportedValuesOf("timeZone").map((name) => new Option(name, name)));
  field.value ||= zone;
}

function closeOnEscape(details) {
  details.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    details.open = false;
    details.querySelector("summary").focus();
  });
}

// On a phone, a long form that is still empty would push the list off the screen.
function foldOnAPhone(details) {
  details.open = !details.querySelector("summary").offsetParent;
}

// Keeps the addresses that people paste short.
function dropEmptyFields({ formData }) {
  for (const [name, value] of [...formData]) {
    if (value === "") formData.delete(name);
  }
}

function zoomByDragging(chart) {
  const backdrop = chart.querySelector(".backdrop");
  const selection = chart.querySelector(".selection");
  const [start, end] = [chart.dataset.start, chart.dataset.end].map(Date.parse);

  chart.addEventListener("mousedown", (press) => {
    const box = backdrop.getBoundingClientRect();
    if (press.button !== 0 || press.clientX < box.left || press.target.closest("a")) return;
    press.preventDefault();
    const place = (event) => Math.min(Math.max(event.clientX - box.left, 0), box.width);
    const span = (event) => [place(press), place(event)].sort((a, b) => a - b);
    const show = (event) => {
      const [left, right] = span(event);
      selection.setAttribute("x", left);
      selection.setAttribute("width", right - left);
    };
    const zoom = (event) => {
      removeEventListener("mousemove", show);
      selection.setAttribute("width", 0);
      const [left, right] = span(event);
      if (right - left < SHORTEST_DRAG) return;
      const moment = (x) => new Date(start + ((end - start) * x) / box.width).toISOString();
      const url = new URL(location);
      url.searchParams.set("since", moment(left));
      url.searchParams.set("until", moment(right));
      url.searchParams.delete("period");
      url.searchParams.delete("cursor");
      location.assign(url);
    };
    addEventListener("mousemove", show);
    addEventListener("mouseup", zoom, { once: true });
  });
}

offerOwnTimeZone();
closeOnEscape(document.querySelector(".zone"));
document.querySelectorAll(".folds").forEach(foldOnAPhone);
document.querySelectorAll("form").forEach((form) => form.addEventListener("formdata", dropEmptyFields));
document.querySelectorAll(".chart").forEach(zoomByDragging);
