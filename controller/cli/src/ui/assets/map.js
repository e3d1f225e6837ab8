// The map of nodes. It is one canvas, since thousands of elements would be slow to lay out each second.

const TALLEST = 300;
const LARGEST_TILE = 56;
const SMALLEST_TILE = 5;
const COLOURS = ["track", "running", "releasing", "reserved", "bad", "card", "quiet"];

/** Running, releasing, and as much of what is free as is reserved. */
export function parts(node, resource) {
  const [capacity, allocated, releasing] = [node.capacity, node.allocated, node.releasing].map((all) => all[resource]);
  return [allocated - releasing, releasing, Math.min(node.reserved[resource], Math.max(0, capacity - allocated))];
}

/** Draws a tile for each node, and returns a function that finds the node at a point. */
export function drawMap(canvas, nodes, resource) {
  const width = canvas.clientWidth;
  const across = (size) => Math.max(1, Math.floor(width / size));
  let size = LARGEST_TILE;
  while (size > SMALLEST_TILE && Math.ceil(nodes.length / across(size)) * size > (size > 28 ? TALLEST / 3 : TALLEST))
    size--;
  const columns = across(size);
  const height = Math.ceil(nodes.length / columns) * size;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  canvas.style.height = `${height}px`;

  const colours = Object.fromEntries(
    COLOURS.map((name) => {
      canvas.style.color = `var(--${name})`;
      return [name, getComputedStyle(canvas).color];
    }),
  );
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const side = size - Math.max(1, Math.round(size / 9));
  nodes.forEach((node, number) => {
    drawTile(pen, colours, node, resource, (number % columns) * size, Math.floor(number / columns) * size, side);
  });
  return (x, y) => (x < columns * size ? nodes[Math.floor(y / size) * columns + Math.floor(x / size)] : undefined);
}

function drawTile(pen, colours, node, resource, x, y, side) {
  const isLarge = side >= 14;
  const outline = (inset) => {
    pen.beginPath();
    pen.roundRect(x + inset, y + inset, side - 2 * inset, side - 2 * inset, isLarge ? side / 8 : 0);
  };
  if (isLarge) {
    pen.save();
    outline(0);
    pen.clip();
  }
  const capacity = node.capacity[resource];
  pen.globalAlpha = capacity > 0 ? 1 : 0.35;
  pen.fillStyle = colours.track;
  pen.fillRect(x, y, side, side);
  pen.globalAlpha = 1;
  let top = side;
  parts(node, resource).forEach((amount, part) => {
    if (amount <= 0) return;
    const height = Math.min(top, Math.max(1, Math.round((side * amount) / (capacity || amount))));
    top -= height;
    pen.fillStyle = colours[["running", "releasing", "reserved"][part]];
    pen.fillRect(x, y + top, side, height);
  });
  if (node.state !== "Active") {
    pen.lineWidth = isLarge ? 2 : 1;
    pen.strokeStyle = node.state === "Silent" ? colours.bad : colours.quiet;
    outline(pen.lineWidth / 2);
    pen.moveTo(x, y + side);
    pen.lineTo(x + side, y);
    pen.stroke();
  }
  if (node.reserved.some((amount) => amount > 0)) {
    [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [colours.reserved, colours.card, isLarge ? 2 : 0.5];
    pen.beginPath();
    pen.arc(x + side / 2, y + side / 2, isLarge ? side / 4 : side / 2, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }
  if (isLarge) pen.restore();
}
