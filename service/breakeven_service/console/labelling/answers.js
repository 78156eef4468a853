// Answers, written to the browser's storage as each is given, so that no reload, sign-out or closed tab loses one.
// Only row numbers and labels are kept there, and never a record.

const unstored = new Map(); // what the browser refused to store, which lasts as long as this tab

function read(key) {
  try {
    return unstored.get(key) ?? JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function write(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    unstored.delete(key);
  } catch {
    unstored.set(key, value);
  }
}

addEventListener("beforeunload", (event) => {
  if (unstored.size > 0) event.preventDefault();
});

/** The answers about one table for one purpose. A null label marks a row that could not be told. */
export function answersFor(purpose, dataset) {
  const key = `breakeven-answers/${purpose}/${dataset.digest}`;
  const byRow = () => read(key) ?? {}; // read afresh each time, because another tab may have added some
  const all = () => Object.entries(byRow()).map(([row, label]) => ({ row: Number(row), label }));
  return {
    byRow,
    all,
    labelled: () => all().filter(({ label }) => label !== null),
    set: (row, label) => write(key, { ...byRow(), [row]: label }),
    forget: () => write(key, {}),
    areStored: () => !unstored.has(key),
  };
}

/** The id of the last job that picked a batch, by purpose. */
export const lastJob = {
  get: (purpose) => read(`breakeven-last-job/${purpose}`),
  set: (purpose, id) => write(`breakeven-last-job/${purpose}`, id),
};
