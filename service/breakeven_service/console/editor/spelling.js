// Between the editor's table, {actions, classes, cells}, and the `costs` of a request.

/** `tableOf` undoes it. Actions keep their order, which breaks ties, even if they have names such as "2" and "1". */
export function costsOf({ actions, classes, cells }) {
  const rows = actions.map((action, row) => [action, Object.fromEntries(classes.map((x, place) => [x, cells[row][place]]))]);
  return { actions: new Proxy(Object.fromEntries(rows), { ownKeys: () => rows.map(([action]) => action) }) };
}

/** Of the two spellings that the editor writes. */
export function tableOf({ ratio, actions }, classes) {
  if (actions) {
    const names = Object.keys(actions);
    return { actions: names, classes, cells: names.map((name) => classes.map((label) => actions[name][label])) };
  }
  const row = (negative, positive) => [...classes.slice(1).map(() => negative), positive];
  return { actions: ["pass", "flag"], classes, cells: [row(0, ratio), row(1, 0)] };
}
