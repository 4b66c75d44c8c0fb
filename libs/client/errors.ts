import { FreshetError } from "../../protocols/errors.ts";
import type { GateStatus } from "../../protocols/gates.ts";

/** A gate failed or was cancelled. */
export class GateClosedError extends FreshetError {
  override readonly name = "GateClosedError";
  readonly gate: GateStatus;
  constructor(gate: GateStatus) {
    super(
      `The gate ${JSON.stringify(gate.key)} ${gate.state === "failed" ? "failed" : "was cancelled"}. ${gate.detail}`,
    );
    this.gate = gate;
  }
}
