// Inserts a variable into the prompt that was last edited.

/** @param {HTMLElement} palette */
export function startPalette(palette) {
  const form = palette.closest("form");
  let editor = form.querySelector("textarea");
  form.addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLTextAreaElement) editor = target;
  });

  // It is one stop for the tab key, and the arrow keys move within it.
  const buttons = [...palette.querySelectorAll("button")];
  buttons.forEach((button, i) => {
    button.tabIndex = i === 0 ? 0 : -1;
    button.addEventListener("click", () => insert(editor, button.dataset.insert));
    button.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (step) buttons.at((i + step) % buttons.length).focus();
    });
  });
}

/**
 * Inserts a tag, and selects the part of it that the writer must replace.
 * @param {HTMLTextAreaElement} editor
 * @param {string} tag
 */
function insert(editor, tag) {
  const start = editor.selectionStart;
  editor.focus();
  editor.setRangeText(tag, start, editor.selectionEnd, "end");
  const blank = /<.*>/.exec(tag);
  if (blank) editor.setSelectionRange(start + blank.index, start + blank.index + blank[0].length);
  editor.dispatchEvent(new Event("input", { bubbles: true }));
}
