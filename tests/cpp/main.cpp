#define CATCH_CONFIG_RUNNER
#include "tests/cpp/catch.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): Catch reports what tests throw.
int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
