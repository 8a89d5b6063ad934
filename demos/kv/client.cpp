// The command-line client. It is no member, and reconnects when its server goes.

#include <cstdio>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "kv.hpp"

namespace kv {
namespace {

using namespace std::chrono_literals;

/// Gives the exit status; or nothing, and the `problem`.
std::optional<int> try_command(caf::scoped_actor& self, const caf::actor& service,
                               std::span<const std::string> words, std::string& problem) {
  std::optional<int> status;
  const auto ask = [&](auto on_answer, const auto&... request) {
    self->request(service, patience, request...).receive(on_answer, [&](const caf::error& failure) {
      problem = troupe::describe(failure);
    });
  };
  const auto report = [&](bool found) {
    status = found ? 0 : 1;
    if (!found)
      std::cerr << "kv: there is no such key\n";
  };
  const auto print = [&](bool found, const std::string& value) {
    std::cout << value << (found ? "\n" : "");
    report(found);
  };
  if (words[0] == "put")
    ask([&](bool /*existed*/) { report(true); }, caf::put_atom_v, words[1], words[2]);
  else if (words[0] == "get")
    ask(print, caf::get_atom_v, words[1]);
  else if (words[0] == "delete")
    ask(report, caf::delete_atom_v, words[1]);
  else
    ask([&](const std::string& text) { std::cout << text, report(true); }, caf::get_atom_v);
  return status;
}

} // namespace

int run_command(caf::actor_system& system, const troupe::node& node, const std::string& addresses,
                std::span<const std::string> words) {
  caf::scoped_actor self{system};
  std::string problem;
  const auto limit = std::chrono::steady_clock::now() + 4 * patience;
  for (bool answered = true; answered && std::chrono::steady_clock::now() < limit;
       std::this_thread::sleep_for(100ms)) {
    answered = false;
    std::istringstream list{addresses};
    for (std::string address; std::getline(list, address, ',');) {
      try {
        const troupe::peer server = node.connect(address);
        answered = true;
        if (const auto status =
                try_command(self, node.lookup(server, service_name), words, problem))
          return *status;
        node.disconnect(server);
      } catch (const troupe::error& failure) {
        problem = failure.what();
      }
    }
  }
  throw std::runtime_error{problem};
}

} // namespace kv
