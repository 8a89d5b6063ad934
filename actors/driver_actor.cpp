#include "actors/driver_actor.hpp"

#include <fmt/format.h>

#include "actors/large_track.hpp"
#include "actors/peer_actor.hpp"
#include "actors/poller.hpp"
#include "actors/progress.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {

void driver_actor::on(make_offer request) {
  offered answer{&entry_, {entry_.name, entry_.latency, {}, {}}, {}};
  try {
    driver_offer made = driver_->offer(request.to->link);
    offered_.insert(request.to->link);
    answer.offer.bytes = std::move(made.bytes);
    for (const int lent : made.descriptors)
      answer.offer.descriptors.push_back(drivers::descriptor::copy_of(lent));
  } catch (const std::exception& failure) {
    answer.failure = fmt::format("driver {}: {}", entry_.name, failure.what());
  }
  tell(request.to->peer, std::move(answer));
}

void driver_actor::on(connect_link request) {
  const route& to = *request.to;
  driver_offer theirs{std::move(request.theirs.bytes)};
  for (const drivers::descriptor& each : request.theirs.descriptors)
    theirs.descriptors.push_back(each.get());
  try {
    driver_->connect(to.link, theirs);
  } catch (const std::exception& failure) {
    return tell(to.peer, link_broken{fmt::format("driver {}: {}", entry_.name, failure.what())});
  }
  offered_.erase(to.link);
  protocols::entry_for(routes_, to.link) = &to;
  tell(entry_.polled_by, watch_link{&to});
  tell(to.large, connected{&entry_, request.credit});
  tell(to.small, connected{&entry_, request.credit});
}

void driver_actor::on(disconnect_link request) {
  const link_id link = request.to->link;
  if (protocols::entry_for(routes_, link) != nullptr)
    return tell(entry_.polled_by, quieten_link{request.to, request.drain});
  if (offered_.erase(link) != 0)
    driver_->disconnect(link);
  tell(request.to->peer, disconnected{});
}

void driver_actor::on(link_quiet link) {
  if (driver_->disconnect(link.to->link))
    tell(link.to->peer, disconnected{});
  else
    tell(entry_.polled_by, quieten_link{link.to, false});
}

void driver_actor::on(lend_window request) {
  const window_lent answer{driver_->lend(request.track, request.bytes)};
  const route& to = route_of(request.track.link());
  request.track.kind() == track_kind::small ? tell(to.small, answer) : tell(to.large, answer);
}

void driver_actor::on(send_lent packet) {
  driver_->send_lent(packet.track, packet.packet);
  after_send();
}

void driver_actor::on(send_segments packet) {
  driver_->post_send(packet.track, packet.segments);
  after_send();
}

void driver_actor::on(send_data packet) {
  driver_->post_send_data(packet.track, const_layout{packet.op->where}, packet.offset,
                          packet.bytes);
  after_send();
}

void driver_actor::after_send() {
  if (!entry_.can.no_send_poll)
    known_.pace.poll_before_leaving();
}

void driver_actor::on(expose_payload request) {
  operation& op = *request.op;
  op.elaborate().key = driver_->expose(op.link, {op.where.base, op.where.size});
  tell(route_of(op.link).small, payload_exposed{&op});
}

void driver_actor::on(conceal_payload request) {
  driver_->conceal(request.link, request.key);
}

void driver_actor::on(read_payload request) {
  const link_id link = request.op->link;
  if (!driver_->read(link, request.key, layout{request.op->where}, request.bytes, request.token))
    tell(route_of(link).large, read_ended{request.token, true});
}

} // namespace troupe::actors
