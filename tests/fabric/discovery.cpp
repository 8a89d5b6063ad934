// The functions that libfabric exports, which list a profile's NICs.

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

#include <rdma/fi_errno.h>

#include "tests/fabric/wrapper.hpp"

namespace troupe::test::fabric {
namespace {

#define REAL(function) real<decltype(::function)>(#function)

template <class Function>
Function* real(const char* name) {
  static void* const library = ::dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

std::string_view variable(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::string_view nics() {
  return variable("TEST_FABRIC_NICS", "w");
}

bool is_chosen(const profile& each) {
  return each.provider == variable("TEST_FABRIC", "") || each.fabric == variable("TEST_FABRIC", "");
}

void replace(char*& text, std::string_view with) {
  std::free(text);
  text = ::strndup(with.data(), with.size());
}

/// NIC n is at the PCI address 0000:n0:00.0, counting from 1, and has 200 Gb/s.
fid_nic* nic_at(std::size_t index) {
  struct description {
    fid_nic nic;
    fi_bus_attr bus;
    fi_link_attr link;
  };
  static fi_ops shared = [] {
    fi_ops calls{};
    calls.size = sizeof calls;
    calls.close = [](fid*) { return 0; };
    calls.control = [](fid* self, int /*duplicate*/, void* copy) {
      *static_cast<fid**>(copy) = self;
      return 0;
    };
    return calls;
  }();
  static auto* const all = [] {
    static std::array<description, 15> made{};
    for (std::uint8_t bus = 0; description & each : made) {
      each.bus = {FI_BUS_PCI, {{0, bus += 0x10, 0, 0}}};
      each.link.speed = 200'000'000'000;
      each.nic = {{FI_CLASS_NIC, nullptr, &shared}, nullptr, &each.bus, &each.link, nullptr};
    }
    return &made;
  }();
  return &all->at(index).nic;
}

fi_info* entry_for(const profile& rules, std::size_t nic) {
  fi_info* const made = REAL(fi_dupinfo)(&real_info());
  replace(made->fabric_attr->name, rules.fabric);
  replace(made->fabric_attr->prov_name, rules.provider);
  replace(made->domain_attr->name, std::string{rules.domain} + std::to_string(nic));
  made->addr_format = FI_FORMAT_UNSPEC;
  made->mode = rules.mode;
  made->domain_attr->mr_mode = rules.mr_mode;
  made->tx_attr->inject_size = std::min(rules.inject_size, made->tx_attr->inject_size);
  made->ep_attr->max_msg_size = std::size_t{1} << 30;
  if (made->nic != nullptr)
    ::fi_close(&made->nic->fid);
  made->nic = nic_at(nic);
  return made;
}

} // namespace

fi_info& real_info() {
  static fi_info* const found = [] {
    fi_info* const hints = REAL(fi_dupinfo)(nullptr);
    hints->caps = FI_MSG | FI_RMA;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    replace(hints->fabric_attr->prov_name, REAL(fi_version)() < FI_VERSION(1, 18) ? "net" : "tcp");
    fi_info* list = nullptr;
    REAL(fi_getinfo)(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &list);
    REAL(fi_freeinfo)(hints);
    while (list != nullptr && (std::strchr(list->fabric_attr->prov_name, ';') != nullptr ||
                               list->domain_attr->name != variable("TEST_FABRIC_INTERFACE", "lo")))
      list = list->next;
    return list;
  }();
  if (found == nullptr)
    std::abort();
  return *found;
}

const profile& profile_of(const fi_fabric_attr& fabric) {
  return *std::ranges::find(profiles, std::string_view{fabric.name}, &profile::fabric);
}

char condition_of(const fi_info& nic) {
  const std::string name = nic.domain_attr->name;
  return nics().at(std::stoul(name.substr(profile_of(*nic.fabric_attr).domain.size())));
}

} // namespace troupe::test::fabric

using namespace troupe::test::fabric;

std::uint32_t fi_version() {
  return std::ranges::find_if(profiles, is_chosen)->version;
}

int fi_getinfo(std::uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
               std::uint64_t /*flags*/, const fi_info* hints, fi_info** info) {
  fi_info** end = info;
  *end = nullptr;
  for (const profile& each : profiles) {
    const bool suits =
        hints == nullptr || ((each.mode & ~hints->mode) == 0 && (hints->caps & FI_HMEM) == 0 &&
                             (each.mr_mode & ~hints->domain_attr->mr_mode) == 0);
    for (std::size_t nic = 0; is_chosen(each) && suits && nic < nics().size(); ++nic)
      end = &(*end = entry_for(each, nic))->next;
  }
  return *info != nullptr ? 0 : -FI_ENODATA;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  const int result = REAL(fi_fabric)(real_info().fabric_attr, fabric, context);
  if (result == 0)
    impose(**fabric, profile_of(*attr));
  return result;
}

// clang-format off
fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo)(info); }
const char* fi_strerror(int errnum) { return REAL(fi_strerror)(errnum); }
// clang-format on
