import type { Overview } from "../../overview.ts";
import type { Query } from "../client.ts";
import type { Params } from "../route.ts";

export interface ViewProps {
  params: Params;
  overview: Query<Overview>;
}
