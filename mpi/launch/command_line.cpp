// The flags of mpiexec: the standard's, and those that scripts give to MPICH's and to Open MPI's.
// They have one dash or two, some take two values, and a colon starts another program, so no parser
// of ordinary options reads them.

#include <algorithm>
#include <functional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <troupe/version.hpp>

#include "mpi/launch/job.hpp"
#include "mpi/launch/parsing.hpp"

namespace troupe::mpi::launch {
namespace {

constexpr std::string_view help =
    R"(usage: mpiexec [OPTION...] [-n RANKS] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]

Runs an MPI program on Troupe, also one that was built for MPICH.

  -n, -np RANKS           how many ranks; by default one, or the slots of the hosts
  -hosts A,B:4            the hosts, each with its slots if they are to differ
  -f, -hostfile FILE      likewise, one to a line: a, a:4, or a slots=4
  -ppn, -N RANKS          the ranks on each host
  -wdir, -gwdir FOLDER    where this program starts, or all
  -path FOLDERS           where else to look for it
  -env, -genv NAME VALUE  a variable for this program, or for all; also -x NAME[=VALUE]
  -l, --tag-output        start each line of output with its rank
  -bind-to none           leave the choice of cores to the system
  -launcher-exec COMMAND  what starts a command on another host, in place of ssh
  -configfile FILE        more arguments, with a program on each line
  --timeout SECONDS       end the job after so long; also MPIEXEC_TIMEOUT
  --keep-going            let the other ranks go on when one fails; also --with-ft ulfm
  -usize RANKS            what MPI_UNIVERSE_SIZE says
  -initial-errhandler mpi_errors_return   have errors return from the start
  --no-redirect           leave it to the loader which libmpi a program gets

Other hosts need this installation, and the program, at the same paths.
Flags that tune MPICH or Open MPI, such as --oversubscribe and --mca, are accepted and ignored.
)";

class parser {
public:
  explicit parser(std::span<char*> words) : words_{words.rbegin(), words.rend()} {}

  job run() && {
    for (made_.programs.emplace_back(); !words_.empty() && made_.answer.empty();) {
      const std::string word = next("");
      const bool has_command = !current().command.empty();
      if (word == ":" && has_command)
        made_.programs.emplace_back();
      else if (word == "--" && !has_command)
        current().command.push_back(next("--"));
      else if (has_command || !word.starts_with('-'))
        current().command.push_back(word);
      else
        take_flag(word);
    }
    if (const char* const limit = std::getenv("MPIEXEC_TIMEOUT");
        limit != nullptr && made_.timeout == 0 && std::atoi(limit) > 0)
      made_.timeout = positive(limit, "MPIEXEC_TIMEOUT");
    if (made_.programs.size() > 1 && current().command.empty() && current().ranks == 0)
      made_.programs.pop_back();
    if (made_.answer.empty() && current().command.empty())
      throw usage_error{"it needs a program to run"};
    if (needs_rank_count_ && current().ranks == 0)
      throw usage_error{"--map-by ppr counts ranks only for each node; give their number with -n"};
    for (program& each : made_.programs)
      if (each.folder.empty())
        each.folder = common_folder_;
    return std::move(made_);
  }

private:
  struct flag {
    std::string_view names;
    int values;
    std::function<void(parser&, const std::vector<std::string>&)> apply = {};
  };

  program& current() { return made_.programs.back(); }

  std::string next(const std::string& flag) {
    if (words_.empty())
      throw usage_error{fmt::format("{} needs a value", flag)};
    std::string word = std::move(words_.back());
    words_.pop_back();
    return word;
  }

  /// `NAME=VALUE`; or else `NAME`, whose value is the next word.
  void set_variable(std::map<std::string, std::string>& into, const std::string& word) {
    const std::size_t equals = word.find('=');
    into[word.substr(0, equals)] =
        equals != std::string::npos ? word.substr(equals + 1) : next(word);
  }

  void map_by(const std::string& policy) {
    const auto parts = words_of(policy, ":");
    if (parts.size() >= 3 && parts[0] == "ppr" && parts[2] == "node")
      made_.ranks_per_host = positive(parts[1], "the ranks on a host");
    else
      needs_rank_count_ = !parts.empty() && parts[0] == "ppr";
  }

  void tolerate_faults(const std::string& how) {
    if (std::ranges::count(words_of("no false 0 off"), absl::AsciiStrToLower(how)) == 0)
      made_.run_options.emplace_back("--keep-going");
  }

  void set_initial_handler(const std::string& name) {
    const std::string lower = absl::AsciiStrToLower(name);
    if (std::ranges::count(words_of("mpi_errors_are_fatal mpi_errors_abort mpi_errors_return"),
                           lower) == 0)
      throw usage_error{
          fmt::format("the first error handler is mpi_errors_are_fatal, mpi_errors_abort or "
                      "mpi_errors_return, and not {:?}",
                      name)};
    made_.variables[initial_handler_variable] = lower;
  }

  void insert_file(const std::string& path) {
    std::vector<std::string> all;
    for (const std::string& line : lines_of(text_of_file(path))) {
      const std::vector<std::string> words = words_of(line);
      all.insert(all.end(), words.begin(), words.end());
      if (!words.empty() && words.back() != ":")
        all.emplace_back(":");
    }
    if (std::exchange(has_read_file_, true))
      throw usage_error{"it takes only one file of arguments"};
    words_.insert(words_.end(), all.rbegin(), all.rend());
  }

  static const std::vector<flag>& flags();

  void take_flag(const std::string& word) {
    const std::size_t equals = word.find('=');
    const std::string typed = word.substr(0, equals);
    const std::string name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
    const auto found = std::ranges::find_if(flags(), [&](const flag& each) {
      return std::ranges::count(words_of(std::string{each.names}), name) != 0;
    });
    if (found == flags().end())
      throw usage_error{fmt::format("there is no flag {}; see mpiexec --help", typed)};
    if (equals != std::string::npos && found->values != 0)
      words_.push_back(word.substr(equals + 1));
    std::vector<std::string> values(static_cast<std::size_t>(found->values));
    std::ranges::generate(values, [&] { return next(typed); });
    if (found->apply)
      found->apply(*this, values);
  }

  std::vector<std::string> words_; ///< The next is at the back.
  job made_;
  bool has_read_file_ = false;
  std::string common_folder_; ///< For the programs that name none.
  bool needs_rank_count_ = false;
};

const std::vector<parser::flag>& parser::flags() {
  using given = const std::vector<std::string>&;
  const auto passed_on = [](const char* option) {
    return [option](parser& p, given /*none*/) { p.made_.run_options.emplace_back(option); };
  };
  static const std::vector<flag> all{
      {"n np c", 1,
       [](parser& p, given v) { p.current().ranks = positive(v[0], "the number of ranks"); }},
      {"host H", 1, [](parser& p, given v) { p.current().hosts = parse_hosts(v[0], "-host"); }},
      {"hosts hostlist", 1,
       [](parser& p, given v) { p.made_.hosts = parse_hosts(v[0], "-hosts"); }},
      {"f hostfile machinefile machine default-hostfile", 1,
       [](parser& p, given v) { p.made_.hosts = parse_hosts(text_of_file(v[0]), v[0]); }},
      {"ppn N npernode perhost grr", 1,
       [](parser& p, given v) { p.made_.ranks_per_host = positive(v[0], "the ranks on a host"); }},
      {"pernode", 0, [](parser& p, given /*none*/) { p.made_.ranks_per_host = 1; }},
      {"map-by", 1, [](parser& p, given v) { p.map_by(absl::AsciiStrToLower(v[0])); }},
      {"wdir wd", 1, [](parser& p, given v) { p.current().folder = v[0]; }},
      {"gwdir", 1, [](parser& p, given v) { p.common_folder_ = v[0]; }},
      {"path", 1, [](parser& p, given v) { p.current().search_path = v[0]; }},
      {"env", 1, [](parser& p, given v) { p.set_variable(p.current().variables, v[0]); }},
      {"genv", 1, [](parser& p, given v) { p.set_variable(p.made_.variables, v[0]); }},
      // A variable without a value needs nothing, since every rank gets the whole environment.
      {"x", 1,
       [](parser& p, given v) {
         if (absl::StrContains(v[0], '='))
           p.set_variable(p.made_.programs.size() == 1 ? p.made_.variables : p.current().variables,
                          v[0]);
       }},
      {"l prepend-rank tag-output label", 0, passed_on("--label")},
      {"keep-going disable-auto-cleanup enable-recovery", 0, passed_on("--keep-going")},
      {"with-ft", 1, [](parser& p, given v) { p.tolerate_faults(v[0]); }},
      {"initial-errhandler", 1, [](parser& p, given v) { p.set_initial_handler(v[0]); }},
      {"usize", 1, [](parser& p, given v) { p.made_.variables["MPIEXEC_UNIVERSE_SIZE"] = v[0]; }},
      {"bind-to-none no-bind", 0, passed_on("--no-bind")},
      {"bind-to binding", 1,
       [](parser& p, given v) {
         if (absl::EqualsIgnoreCase(v[0], "none"))
           p.made_.run_options.emplace_back("--no-bind");
       }},
      {"iface", 1, [](parser& p, given v) { p.made_.variables["TROUPE_INTERFACE"] = v[0]; }},
      {"launcher-exec bootstrap-exec rsh", 1,
       [](parser& p, given v) { p.made_.remote_shell = words_of(v[0]); }},
      {"mca gmca prtemca pmixmca", 2,
       [](parser& p, given v) {
         if (v[0] == "plm_rsh_agent" || v[0] == "plm_ssh_agent" || v[0] == "orte_rsh_agent")
           p.made_.remote_shell = words_of(v[1]);
         else if (v[0] == "mpi_ft_enable")
           p.tolerate_faults(v[1]);
       }},
      {"configfile app", 1, [](parser& p, given v) { p.insert_file(v[0]); }},
      {"timeout", 1, [](parser& p, given v) { p.made_.timeout = positive(v[0], "the timeout"); }},
      {"no-redirect", 0, [](parser& p, given /*none*/) { p.made_.redirects = false; }},
      {"h help usage", 0, [](parser& p, given /*none*/) { p.made_.answer = help; }},
      {"V version info", 0,
       [](parser& p, given /*none*/) { p.made_.answer = "mpiexec (Troupe) " TROUPE_VERSION "\n"; }},
      {"oversubscribe allow-run-as-root use-hwthread-cpus report-bindings display-map "
       "display-allocation "
       "envall genvall v verbose q quiet print-all-exitcodes bynode byslot bind-to-core "
       "bind-to-socket "
       "nooversubscribe enable-x disable-x disable-hostname-propagation",
       0},
      {"launcher bootstrap rmk demux rank-by envlist genvlist arch soft file prefix tune "
       "membind",
       1},
  };
  return all;
}

} // namespace

job parse_command_line(std::span<char*> words) {
  return parser{words}.run();
}

} // namespace troupe::mpi::launch
