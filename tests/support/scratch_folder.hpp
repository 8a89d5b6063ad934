#pragma once

#include <filesystem>
#include <string>

namespace troupe::test {

/// A folder that lasts as long as the test.
class scratch_folder {
public:
  scratch_folder();
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder();

  const std::filesystem::path& path() const noexcept { return path_; }

  /// Writes a file, with the folders above it.
  void write(const std::string& name, const std::string& content) const;

  std::string read(const std::string& name) const;

private:
  std::filesystem::path path_;
};

} // namespace troupe::test
