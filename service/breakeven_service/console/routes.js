// Every page of the console, by the address after "#/".

import { curvesFormPage, curvesPage } from "./labelling/curves.js";
import { discoverFormPage, discoveryPage } from "./labelling/discovery.js";
import { queuePage } from "./labelling/queue.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobPage } from "./pages/job.js";
import { modelsPage } from "./pages/models.js";
import { policiesPage } from "./pages/policies.js";
import { policyPage } from "./pages/policy.js";
import { versionPage } from "./pages/version.js";
import { associationsFormPage, associationsPage } from "./rare/associations.js";
import { reportPage } from "./rare/report.js";
import { comparePage } from "./strategies/compare.js";
import { rankingPage } from "./strategies/ranking.js";

const NAME = "(\\w[\\w.-]*)";
const POLICY_TAB = "(try|score|backtest|monitor|labels|history|revisions)";

// `section` is the header's link that is marked as current. `page` is called with the groups of `path`.
// A study's result is at "KIND/JOB_ID", which is where the job's page goes when the job ends.
const ROUTES = [
  { section: "policies", path: "(?:policies)?", page: policiesPage },
  { section: "policies", path: `policies/${NAME}(?:/${POLICY_TAB})?`, page: policyPage },
  { section: "policies", path: `label-queue/${NAME}`, page: queuePage },
  { section: "datasets", path: "datasets", page: datasetsPage },
  { section: "datasets", path: `datasets/${NAME}`, page: datasetPage },
  { section: "datasets", path: `datasets/${NAME}/compare`, page: comparePage },
  { section: "datasets", path: `comparison/${NAME}`, page: rankingPage },
  { section: "datasets", path: `datasets/${NAME}/associations`, page: associationsFormPage },
  { section: "datasets", path: `associations/${NAME}`, page: associationsPage },
  { section: "datasets", path: `datasets/${NAME}/discover`, page: discoverFormPage },
  { section: "datasets", path: `discovery/${NAME}`, page: discoveryPage },
  { section: "datasets", path: `datasets/${NAME}/curves`, page: curvesFormPage },
  { section: "datasets", path: `learning-curves/${NAME}`, page: curvesPage },
  { section: "models", path: "models", page: modelsPage },
  { section: "models", path: `models/${NAME}/(\\d+)`, page: versionPage },
  { section: "models", path: `rare-cases/${NAME}`, page: reportPage },
  { section: "models", path: `jobs/${NAME}`, page: jobPage },
];

/** The section of the page at `address`, and a function that builds the page; or null. */
export function findRoute(address) {
  for (const { section, path, page } of ROUTES) {
    const match = address.match(new RegExp(`^${path}$`));
    if (match) return { section, build: () => page(...match.slice(1)) };
  }
  return null;
}
