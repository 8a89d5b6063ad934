#pragma once

#include <png.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>

#include "tile.hpp"

namespace heat {

/// A PNG file of the plate, from black for 0 through red and yellow to white for the hottest cell.
class picture {
public:
  /// Finds out now whether the file can be written, but leaves what it holds.
  explicit picture(std::string path) : path_{std::move(path)} { open("ab"); }

  /// `tiles` has each rank's temperatures in turn.
  void write(std::span<const float> tiles, std::size_t size, int ranks) const {
    const float hottest = std::max(std::ranges::max(tiles), 1e-30F);
    std::vector<png_byte> pixels(3 * size * size);
    auto next = tiles.begin();
    for (int rank = 0; rank < ranks; ++rank) {
      const area at{size, ranks, rank};
      for (std::size_t y = at.top; y < at.top + at.rows; ++y)
        for (std::size_t x = at.left; x < at.left + at.columns; ++x, ++next)
          for (std::size_t colour = 0; colour < 3; ++colour)
            pixels[3 * (y * size + x) + colour] = static_cast<png_byte>(
                255 * std::clamp(3 * (*next / hottest) - static_cast<float>(colour), 0.F, 1.F));
    }
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = image.height = static_cast<png_uint_32>(size);
    image.format = PNG_FORMAT_RGB;
    const auto file = open("wb");
    require(::png_image_write_to_stdio(&image, file.get(), 0, pixels.data(), 0, nullptr) != 0 &&
            std::fflush(file.get()) == 0);
  }

private:
  void require(bool has_worked) const {
    if (!has_worked)
      throw std::system_error{errno, std::generic_category(), "cannot write " + path_};
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> open(const char* mode) const {
    std::FILE* const file = std::fopen(path_.c_str(), mode);
    require(file != nullptr);
    return {file, std::fclose};
  }

  std::string path_;
};

} // namespace heat
