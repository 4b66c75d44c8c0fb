import fc from "fast-check";

fc.configureGlobal({ seed: Number(process.env.FRESHET_TEST_SEED ?? 1) });
