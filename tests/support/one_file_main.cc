// For programs that link the operators' test files, to get what those register. `PROGRAM NAME` runs
// only the tests in NAME.cc. Without a name it runs those in PROGRAM.cc, or all if there is none.
#include <gmock/gmock.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const std::filesystem::path wanted = std::filesystem::path(argv[argc - 1]).stem();
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  bool found = false;
  std::string others;
  for (int i = 0; i < tests.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *tests.GetTestSuite(i);
    if (std::filesystem::path(suite.GetTestInfo(0)->file()).stem() == wanted) {
      found = true;
    } else {
      others += std::string(":") + suite.name() + ".*";
    }
  }
  if (found) {
    const std::string filter = GTEST_FLAG_GET(filter);
    GTEST_FLAG_SET(filter, filter + (filter.find('-') == std::string::npos ? "-" : "") + others);
  } else if (argc > 1) {
    std::fprintf(stderr, "there are no tests in %s.cc\n", wanted.c_str());
    return EXIT_FAILURE;
  }
  return RUN_ALL_TESTS();
}
