// Views, and the file pointers that count in them.

#include "implementations.hpp"
#include "mpi/files/open_file.hpp"

namespace troupe::mpi {
namespace {

/// The first position whose etype starts at or past the end of the file.
MPI_Offset end_position(const open_file& through) {
  const MPI_Offset size = through.size();
  const auto is_inside = [&](MPI_Offset position) {
    return through.view.offset_of(position) < size;
  };
  MPI_Offset low = 0;
  MPI_Offset high = through.view.tile->size() != 0 && through.view.tile->extent > 0 ? 1 : 0;
  for (; high != 0 && is_inside(high); high *= 2)
    low = high;
  while (low < high)
    if (const MPI_Offset middle = low + (high - low) / 2; is_inside(middle))
      low = middle + 1;
    else
      high = middle;
  return low;
}

MPI_Offset sought(const open_file& through, MPI_Offset current, MPI_Offset distance, int whence) {
  if (whence == MPI_SEEK_SET)
    return distance;
  return sum_of(whence == MPI_SEEK_CUR ? current : end_position(through), distance);
}

void check_seek(const open_file& through, int whence) {
  through.require_random_access();
  if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
    refuse(MPI_ERR_ARG, "whence is {}, and not MPI_SEEK_SET, _CUR or _END", whence);
}

/// The standard asks that a view's displacements never fall, and `end_position` relies on that.
void require_rising(const type_map& map, bool may_overlap) {
  std::int64_t least = 0;
  map.for_each_block(0, map.size(), [&](std::int64_t offset, std::uint64_t bytes) {
    if (offset < least)
      refuse(MPI_ERR_IO, "the displacements of a view must rise from 0, but {} follows {}", offset,
             least);
    least = offset + (may_overlap ? 0 : static_cast<std::int64_t>(bytes));
  });
}

/// The user frees what `MPI_File_get_view` returns, unless that is predefined.
MPI_Datatype copy_for_user(datatype& type) {
  if (type.is_predefined)
    return type.handle;
  const auto copy = build(type.made_by);
  copy->is_committed = true;
  return hand_out(*copy);
}

} // namespace

std::vector<file_extent> file_view::extents(std::int64_t first, std::int64_t bytes) const {
  std::vector<file_extent> all;
  if (bytes == 0)
    return all;
  if (tile->size() == 0)
    refuse(MPI_ERR_IO, "the view has no bytes");
  const auto tiles = static_cast<std::uint64_t>((sum_of(first, bytes) - 1) / tile->size() + 1);
  tile->map.repeated(tiles, tile->extent)
      .for_each_block(
          static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(bytes),
          [&](std::int64_t offset, std::uint64_t length) {
            const file_extent next{sum_of(displacement, offset), static_cast<std::int64_t>(length)};
            if (!all.empty() && all.back().end() == next.offset)
              all.back().bytes += next.bytes;
            else
              all.push_back(next);
          });
  return all;
}

MPI_Offset file_view::offset_of(MPI_Offset position) const {
  return tile->size() != 0 ? extents(product_of(position, etype_bytes), 1).front().offset
                           : displacement;
}

void file_set_view(open_file& changed, MPI_Offset displacement, datatype& etype, datatype& filetype,
                   std::string_view name, const hints& given_hints) {
  const bool is_sequential = (changed.mode & MPI_MODE_SEQUENTIAL) != 0;
  file_view view{displacement, share(etype), share(filetype), std::string{name}, {}, 1, {}};
  // The other ranks must not wait for a rank whose view is wrong.
  const MPI_Offset shared = changed.move_shared([](MPI_Offset /*old*/) { return 0; });
  if (is_sequential && displacement == MPI_DISPLACEMENT_CURRENT)
    view.displacement = changed.view.offset_of(shared);
  else if (displacement < 0 || is_sequential)
    refuse(MPI_ERR_ARG,
           "the displacement is {}; MPI_DISPLACEMENT_CURRENT is for sequential files, "
           "which take no other",
           displacement);
  // These refuse a type that has not been committed.
  etype.items(1);
  filetype.items(1);
  view.converts = find_representation(name);
  view.etype_bytes = as_stored(etype, view.converts.get())->size();
  view.tile = as_stored(filetype, view.converts.get());
  if (view.etype_bytes == 0 ? view.tile->size() != 0 : view.tile->size() % view.etype_bytes != 0)
    refuse(MPI_ERR_TYPE, "a filetype of {} bytes is not made of etypes of {}", view.tile->size(),
           view.etype_bytes);
  for (const datatype* const each : {&etype, &filetype})
    require_rising(each->map, (changed.mode & MPI_MODE_RDONLY) != 0);
  view.etype_bytes = std::max<std::int64_t>(view.etype_bytes, 1);
  changed.view = std::move(view);
  changed.position = 0;
  file_set_info(changed, given_hints);
}

void file_get_view(open_file& asked, MPI_Offset& displacement, MPI_Datatype& etype,
                   MPI_Datatype& filetype, char* name) {
  write_text(asked.view.representation_name, name, MPI_MAX_DATAREP_STRING);
  displacement = asked.view.displacement;
  etype = copy_for_user(*asked.view.etype);
  filetype = copy_for_user(*asked.view.filetype);
}

void file_get_type_extent(open_file& asked, datatype& type, MPI_Aint& extent) {
  extent = as_stored(type, asked.view.converts.get())->extent;
}

void file_get_byte_offset(open_file& asked, MPI_Offset position, MPI_Offset& offset) {
  if (position < 0)
    refuse(MPI_ERR_ARG, "the offset is {}", position);
  offset = asked.view.offset_of(position);
}

void file_seek(open_file& through, MPI_Offset distance, int whence) {
  check_seek(through, whence);
  const MPI_Offset position = sought(through, through.position, distance, whence);
  if (position < 0)
    refuse(MPI_ERR_ARG, "the pointer cannot move to {}", position);
  through.position = position;
}

void file_seek_shared(open_file& through, MPI_Offset distance, int whence) {
  check_seek(through, whence);
  through.move_shared([&](MPI_Offset old) { return sought(through, old, distance, whence); });
}

void file_get_position(open_file& asked, MPI_Offset& position) {
  asked.require_random_access();
  position = asked.position;
}

void file_get_position_shared(open_file& asked, MPI_Offset& position) {
  position = asked.advance_shared(0);
}

} // namespace troupe::mpi
