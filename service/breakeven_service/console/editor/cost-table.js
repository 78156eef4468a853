// Converts between the editor's table, {actions, classes, cells}, and the `costs` of a request.

/** The `costs` that state a table, with its actions in order, because that order breaks ties. */
export function costsFromTable({ actions, classes, cells }) {
  const costsOfAction = (row) => Object.fromEntries(classes.map((label, column) => [label, cells[row][column]]));
  const byAction = Object.fromEntries(actions.map((action, row) => [action, costsOfAction(row)]));
  // A plain object would list names such as "2" and "1" in numerical order.
  const order = [...actions];
  return { actions: new Proxy(byAction, { ownKeys: () => order }) };
}

/** The table of costs that the editor wrote, which are either a `ratio` or `actions`. The positive class is last. */
export function tableFromCosts({ ratio, actions }, classes) {
  if (actions) {
    const names = Object.keys(actions);
    return { actions: names, classes, cells: names.map((name) => classes.map((label) => actions[name][label])) };
  }
  const row = (ifNegative, ifPositive) => [...Array(classes.length - 1).fill(ifNegative), ifPositive];
  return { actions: ["pass", "flag"], classes, cells: [row(0, ratio), row(1, 0)] };
}
