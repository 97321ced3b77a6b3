// Making and finding elements. Users' text enters the page as text nodes only, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** A tensor's short name, as a button that leads to it on the map. */
function linkTo(tensor) {
  const button = element("button", tensor.shortName);
  Object.assign(button, { className: "link name", title: tensor.name });
  button.dataset.tensor = tensor.position;
  return button;
}
