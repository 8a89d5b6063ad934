/* One change of view, with one member's lease: see docs/architecture.md#membership.
 *
 * A message is a flag that stays set, so it can be read late, twice or never. A member that takes no
 * step has crashed, is frozen or is cut off. Two proposers compete. The holder is any member, and
 * what is shown of it holds of each.
 */
#ifndef MEMBERS
#define MEMBERS 3
#endif
#ifndef PROMISE
#define PROMISE 2
#endif
#define LEASE 2
#define BALLOTS 2

#define has(set, member) (((set) >> (member)) & 1)
#define count(set) (has(set, 0) + has(set, 1) + has(set, 2) + has(set, 3) + has(set, 4))
#ifdef ANY_HALF
#define quorum(set) (2 * count(set) >= MEMBERS)
#else
#define quorum(set) (2 * count(set) > MEMBERS || 2 * count(set) == MEMBERS && has(set, 0))
#endif

/* A proposal is its first ballot, plus this if it keeps the holder and passes its lease on. */
#define KEEPS 4

byte lease;             /* Ticks for which the holder may serve. */
byte asked;             /* The same, if its present round is confirmed. */
byte acknowledged;      /* The members that have promised in that round. */
byte promised[MEMBERS]; /* Ticks for which each reports the lease. */

byte prepared_for[MEMBERS];
byte accepted_in[MEMBERS];

/* By ballot. */
byte answered[BALLOTS + 1];
bool heard_of_lease[BALLOTS + 1];
byte latest_accepted[BALLOTS + 1];
byte proposal[BALLOTS + 1];
byte acceptors[BALLOTS + 1];

byte decided;

inline check() {
  assert(lease == 0 || decided == 0 || decided > KEEPS)
}

active proctype holder() {
  byte each;
  do
  :: d_step { asked = LEASE; acknowledged = 0 }
  :: d_step { quorum(acknowledged) && asked > lease -> lease = asked; check() }
  :: d_step {
       lease = (lease > 0 -> lease - 1 : 0);
       asked = (asked > 0 -> asked - 1 : 0);
       acknowledged = (asked > 0 -> acknowledged : 0);
       for (each : 0 .. MEMBERS - 1) {
         promised[each] = (promised[each] > 0 -> promised[each] - 1 : 0)
       }
       each = 0
     }
  od
}

inline prepare(ballot) {
  d_step {
    prepared_for[self] < ballot -> prepared_for[self] = ballot;
    /* The answer may be lost, or come after the proposal. */
    if
    :: proposal[ballot] == 0 && is_heard ->
       answered[ballot] = answered[ballot] | 1 << self;
       heard_of_lease[ballot] = heard_of_lease[ballot] || promised[self] > 0;
       latest_accepted[ballot] =
         (accepted_in[self] > latest_accepted[ballot] -> accepted_in[self] : latest_accepted[ballot])
    :: else
    fi
  }
}

inline take(ballot) {
  d_step {
    proposal[ballot] != 0 && prepared_for[self] <= ballot ->
    prepared_for[self] = ballot;
    accepted_in[self] = ballot;
    acceptors[ballot] = acceptors[ballot] | 1 << self;
    if
    :: quorum(acceptors[ballot]) ->
       assert(decided == 0 || decided == proposal[ballot]);
       decided = proposal[ballot];
       check()
    :: else
    fi
  }
}

active [MEMBERS] proctype member() {
  byte self = _pid - 1;
  bool is_heard;
  do
  :: d_step {
#ifndef PROMISES_ON
       prepared_for[self] == 0 ->
#endif
       promised[self] = PROMISE;
       acknowledged = (asked > 0 -> acknowledged | 1 << self : 0)
     }
  :: atomic {
       if :: is_heard = true :: skip fi;
       if :: prepare(1) :: prepare(2) :: else fi;
       is_heard = false
     }
  :: take(1)
  :: take(2)
  od
}

active [BALLOTS] proctype proposer() {
  byte ballot = _pid - MEMBERS;
end:
  d_step {
    quorum(answered[ballot]) ->
    proposal[ballot] = (latest_accepted[ballot] != 0 -> proposal[latest_accepted[ballot]]
                        : ballot + (heard_of_lease[ballot] -> KEEPS : 0));
    answered[ballot] = 0;
    heard_of_lease[ballot] = false;
    latest_accepted[ballot] = 0
  }
}
