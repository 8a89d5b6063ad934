#include "tests/support/scratch_folder.hpp"

#include <fstream>
#include <sstream>

#include "drivers/descriptor.hpp"

namespace troupe::test {

scratch_folder::scratch_folder() {
  std::string name = std::filesystem::temp_directory_path() / "troupe-test-XXXXXX";
  drivers::checked(::mkdtemp(name.data()) != nullptr ? 0 : -1, "mkdtemp");
  path_ = name;
}

scratch_folder::~scratch_folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void scratch_folder::write(const std::string& name, const std::string& content) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream{path_ / name, std::ios::binary} << content;
}

std::string scratch_folder::read(const std::string& name) const {
  return (std::ostringstream{} << std::ifstream{path_ / name, std::ios::binary}.rdbuf()).str();
}

} // namespace troupe::test
