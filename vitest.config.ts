import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{protocols,libs,services,test}/**/*.test.ts"],
    globalSetup: "test/support/build.ts",
    setupFiles: "test/support/seed.ts",
    // Most tests wait on real servers, so more files than cores can run at once.
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
  },
});
