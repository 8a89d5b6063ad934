// Keys for clients, keys that rotate, and what shows on the wire. A client with a key of its own
// talks TCP even on its server's host.

#include "protocols/rma/header.hpp"
#include "tests/support/actor_nodes.hpp"
#include "tests/support/forwarder.hpp"

namespace troupe::test {
namespace {

struct key_folder {
  key_folder() {
    write("cluster", "the first key of the cluster");
    write("clients", "the first key of the clients");
  }

  void write(const std::string& name, const std::string& secret) const {
    using std::filesystem::perms;
    folder.write(name, secret);
    std::filesystem::permissions(folder.path() / name, perms::owner_read | perms::owner_write);
  }

  setting_values holding(const std::string& name, setting_values more = {}) const {
    more.insert({{"key_file", folder.path() / name}, {"drain_on_sigterm", "off"}});
    return more;
  }

  setting_values serving(setting_values more = {}) const {
    more.insert({{"listen", "127.0.0.1:0"}, {"client_key_file", folder.path() / "clients"}});
    return holding("cluster", std::move(more));
  }

  scratch_folder folder;
};

struct mirror_service : actor_node {
  explicit mirror_service(const setting_values& settings) : actor_node{settings} {
    node->publish(system.spawn(mirror), "mirror");
  }
};

struct mirror_client : actor_node {
  mirror_client(const setting_values& settings, const std::string& address)
      : actor_node{settings}, server{node->connect(address)}, remote{
                                                                  node->lookup(server, "mirror")} {}

  bool is_served() { return ask<std::int32_t>(remote, 7) == 7; }

  peer server;
  caf::actor remote;
};

TEST_CASE_FIXTURE(key_folder, "a key for clients finds and messages actors, and does no more") {
  mirror_service service{serving()};
  mirror_client client{holding("clients"), service->address()};
  const std::string text(3 << 20, 'x');
  CHECK((client.ask<std::string>(client.remote, text) == text));

  const error spawn =
      thrown_by([&] { client->remote_spawn<adder>(client.server, "adder", caf::make_message(1)); });
  CHECK(spawn.code() == errc::not_permitted);
  CHECK_HAS(spawn.what(), "a key for clients");
  CHECK_HAS(thrown_by([&] {
              node{{holding("clients", {{"join", service->address()}})}};
            }).what(),
            "a key for clients does not let a node join");
  CHECK(service->members().size() == 1);
  CHECK(client.is_served());

  const group both = client->make_group({client->id(), client.server}, "both");
  std::array<std::byte, 8> word{};
  CHECK_HAS(
      failure_of(both.get(region_key{client.server, 1, 8, protocols::region_terms::read}, 0, word))
          .what(),
      "a key for clients");
  CHECK(mirror_client{holding("clients"), service->address()}.is_served());
}

TEST_CASE_FIXTURE(key_folder, "a key for clients carries long messages by every protocol") {
  for (const std::string protocol : {"write", "writeimm", "stream"}) {
    mirror_service service{serving({{"rdv_protocol", protocol}})};
    mirror_client client{holding("clients", {{"rdv_protocol", protocol}}), service->address()};
    const std::string text(1 << 20, 'x');
    CHECK((client.ask<std::string>(client.remote, text) == text));
  }
}

TEST_CASE_FIXTURE(key_folder, "the cluster's own key is refused as the key for clients") {
  write("clients", "the first key of the cluster");
  CHECK_HAS(thrown_by([&] { node{{serving()}}; }).what(), "has the cluster's own key");
}

TEST_CASE_FIXTURE(key_folder, "keys rotate without a stop, in whatever order the hosts change") {
  mirror_service service{serving({{"log_level", "error"}})};
  for (const std::string name : {"cluster", "clients"}) {
    CAPTURE(name);
    const std::string old = folder.read(name);
    const std::string fresh = "the second key of the " + name;
    write("behind", old);
    write("ahead", fresh);
    write("ahead.old", old);
    write("done", fresh);
    const auto gets_in = [&](const char* holder) {
      return mirror_client{holding(holder), service->address()}.is_served();
    };
    const auto refusal = [&](const char* holder) {
      return std::string{thrown_by([&] { gets_in(holder); }).what()};
    };
    mirror_client early{holding("behind"), service->address()};
    CHECK(gets_in("ahead"));
    CHECK_HAS(refusal("done"), "different keys");

    write(name + ".old", old);
    write(name, fresh);
    CHECK((gets_in("behind") && gets_in("ahead") && gets_in("done")));

    std::filesystem::remove(folder.path() / (name + ".old"));
    CHECK((gets_in("ahead") && gets_in("done")));
    CHECK_HAS(refusal("behind"), "different keys");
    CHECK(early.is_served());
  }
}

TEST_CASE_FIXTURE(key_folder, "a node keeps its key while the file is being replaced") {
  mirror_service service{serving({{"log_level", "error"}})};
  write("copy", folder.read("cluster"));
  write("cluster", "");
  CHECK(mirror_client{holding("copy"), service->address()}.is_served());
}

TEST_CASE_FIXTURE(key_folder, "messages show on the wire only if both ends trust the network") {
  const std::string secret = "a sentence that nobody should read";
  for (const auto& [at_server, at_client] :
       {std::pair{"off", "off"}, {"on", "off"}, {"off", "on"}, {"on", "on"}}) {
    mirror_service service{serving({{"trusted_network", at_server}})};
    std::string seen;
    {
      forwarder tap{service->address()};
      tap.set_filter([&](std::size_t, const std::string& bytes) { seen += bytes; });
      mirror_client client{holding("clients", {{"trusted_network", at_client}}), tap.address()};
      CHECK(client.ask<std::string>(client.remote, secret) == secret);
    }
    CHECK((seen.find(secret) != std::string::npos) ==
          (std::string{at_server} + at_client == "onon"));
  }
}

TEST_CASE_FIXTURE(key_folder, "a changed or withheld byte ends that client's link, and no other") {
  const setting_values quick{{"failure_timeout", "2s"}};
  mirror_service service{serving(quick)};
  mirror_client bystander{holding("clients"), service->address()};
  const auto change = [](std::string& bytes) { bytes.back() ^= 1; };
  const auto withhold = [](std::string& bytes) { bytes.clear(); };
  const auto lengthen = [](std::string& bytes) { bytes.at(3) |= 0x10; };
  const char* const stalled = "for 2 s between 127.0.0.1 and 127.0.0.1";
  struct mishap {
    std::size_t from_last; ///< The driver's connection is the last, after the control socket.
    void (*meddle)(std::string&);
    const char* reason;
  };
  for (const mishap& each : {mishap{1, change, "a TLS record is damaged or forged"},
                             {2, change, "a TLS record is damaged or forged"},
                             {1, lengthen, "a TLS record is damaged or forged"},
                             {2, lengthen, stalled},
                             {1, withhold, stalled},
                             {2, withhold, stalled}}) {
    forwarder tap{service->address()};
    mirror_client client{holding("clients", quick), tap.address()};
    client.self->monitor(client.remote);
    tap.set_filter([&each, spoilt = tap.connections() - each.from_last](std::size_t connection,
                                                                        std::string& bytes) {
      if (connection == spoilt)
        each.meddle(bytes);
    });
    client.self->send(client.remote, caf::actor{});
    client.receive<caf::down_msg>();
    std::string reason;
    client.self->request(client.remote, patience, 7)
        .receive([](std::int32_t) {}, [&](const caf::error& why) { reason = describe(why); });
    CHECK_HAS(reason, each.reason);
    CHECK(bystander.is_served());
  }
}

} // namespace
} // namespace troupe::test
