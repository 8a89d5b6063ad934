#pragma once

#include <cstring>
#include <span>

#include <troupe/device.hpp>

#include "drivers/shm/memory_file.hpp"

namespace troupe::test {

/// Stands in for a GPU: the host faults on its addresses, and reaches the bytes by another mapping.
class test_device {
public:
  test_device(memory_kind kind, std::size_t size)
      : kind_{kind}, file_{drivers::create_memory_file("test-device", size)},
        // NOLINTNEXTLINE(clang-analyzer-optin.cplusplus.UninitializedObject): a mapping sets them.
        addresses_{file_, 0, size, PROT_NONE}, content_{file_, 0, size, PROT_READ | PROT_WRITE} {}

  memory_kind kind() const noexcept { return kind_; }
  std::span<std::byte> content() const noexcept { return content_.bytes(); }

  bool owns(const void* address) const noexcept {
    return offset_of(address) < addresses_.bytes().size();
  }

  /// Where the host finds the byte at `address`, which need not be this device's.
  std::byte* reach(const void* address) const noexcept {
    return owns(address) ? &content()[offset_of(address)]
                         : static_cast<std::byte*>(const_cast<void*>(address));
  }

  layout span(std::size_t offset, std::size_t size) const {
    return device_span(addresses_.bytes().subspan(offset, size),
                       {kind_,
                        [this](void* to, const void* from, std::size_t bytes) {
                          std::memcpy(reach(to), reach(from), bytes);
                        },
                        [this](std::span<const std::byte> memory) {
                          return dma_buf{file_.get(), offset_of(memory.data())};
                        }});
  }

private:
  std::uintptr_t offset_of(const void* address) const noexcept {
    return reinterpret_cast<std::uintptr_t>(address) -
           reinterpret_cast<std::uintptr_t>(addresses_.bytes().data());
  }

  memory_kind kind_;
  drivers::descriptor file_;
  drivers::mapping addresses_;
  drivers::mapping content_;
};

} // namespace troupe::test
