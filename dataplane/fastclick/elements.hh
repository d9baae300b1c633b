/* Tandem's front end as Click elements. They move batches; the library behind bridge.h does all
 * the rest. On every element, port 0 carries outbound packets and port 1 inbound ones. */
#pragma once

#include <click/config.h>

/* It rests on an extension of GCC's, which clang-tidy cannot read. */
#ifdef __clang_analyzer__
#undef HAVE_BOUND_PORT_TRANSFER
#endif

#include <click/batchelement.hh>
#include <click/standard/threadsched.hh>
#include <click/task.hh>

#include <initializer_list>

#include "bridge.h"

CLICK_DECLS

/* What the elements share. A packet between two of them is a view of a buffer, which the
 * library owns, so only they may be joined to their ports 0 and 1. */
class TandemElement : public BatchElement
{
  public:
    TandemElement();

    const char *port_count() const override
    {
        return "2/2";
    }
    const char *processing() const override
    {
        return PUSH;
    }
    int initialize(ErrorHandler *errh) override;
    void push(int port, Packet *packet) override;
    void push_batch(int port, PacketBatch *batch) override;

    /* Sends buffers that are in no Click packet yet. */
    void emit(int side, tdm_buffer **buffers, unsigned count);

    unsigned shard() const
    {
        return _shard;
    }
    void join(unsigned shard)
    {
        _shard = shard;
    }

  protected:
    /* Leaves the buffers that go on at the front, in order, and returns their number. */
    virtual unsigned process(int side, tdm_buffer **buffers, unsigned count);

    /* Read handlers for members of the report, of the element's step or else of the chain. */
    void add_field(const char *name);
    void add_fields(std::initializer_list<const char *> names);
    String read_field(const char *name) const;

    int _step = TDM_BRIDGE_NO_STEP;
    unsigned _shard = 0;
};

/*
=c

TandemIdle()

=s tandem

gives the core away while there is no traffic

=d

After each turn of TandemFront that found no work, sleeps for 20 microseconds at first and for up
to 1 millisecond, and then runs the timers that are due. Without it, TandemFront polls flat out.
Each TandemShard has its own.

=h sleeps read-only

How many times it has slept.

=a TandemFront
*/
class TandemIdle : public Element
{
  public:
    const char *class_name() const override
    {
        return "TandemIdle";
    }
    void add_handlers() override;
    void turn(unsigned shard, bool worked);

  private:
    uint64_t _sleeps = 0;
};

/*
=c

TandemShard(SHARD)

=s tandem

runs one further shard of the chain, on a thread of its own

=d

A chain with several shards has one for each but the first, which TandemFront runs. SHARD counts
from 1, and is also the number of Click's thread. Its compound element holds a whole graph, from
TandemFromEdges to TandemToEdges, and all elements in there run on that thread. In a replay, one
thread runs all shards.

It has the handlers of TandemFront. Those of all Tandem elements in its compound element report for
this shard alone.

=a TandemFront
*/
class TandemShard : public TandemElement
{
  public:
    TandemShard();

    const char *class_name() const override
    {
        return "TandemShard";
    }
    const char *port_count() const override
    {
        return PORTS_0_0;
    }
    int configure_phase() const override
    {
        return CONFIGURE_PHASE_FIRST - 2;
    }
    int configure(Vector<String> &conf, ErrorHandler *errh) override;
    void add_handlers() override;
    bool run_task(Task *task) override;

    bool encloses(const Element *element) const;

    /* Once the chain has started: takes each element of its shard, and then begins its turns. */
    int adopt(Element *element, ErrorHandler *errh);
    int begin(bool takes_turns, ErrorHandler *errh);

    static void route(void *context, int after, int side, tdm_buffer **buffers, unsigned count);

  private:
    Task _task;
    bool _entered = false;
    TandemIdle *_idle = nullptr;
    TandemElement *_source = nullptr;
    TandemElement *_steps[TDM_BRIDGE_STEPS] = {};
};

/*
=c

TandemFront(CONFIG [, I<keywords> CHECK])

=s tandem

runs the ports, the chain and the control socket

=d

A configuration has exactly one. CONFIG is the JSON file that Tandem writes for a front end, with
its ports, flow table and steps. Its task polls the edges and the workers, and answers C<tandem
status> and C<tandem flows>. On SIGTERM it lets the packets inside leave, and stops the driver.

It runs the first shard, which has every element that no TandemShard has. The handlers of those
Tandem elements report for the whole chain.

With CHECK true, the process exits with status 0 once every element is configured, and before any
is initialized.

=h in_flight read-only

Packets that are inside the chain.

=h dropped read-only

A JSON object with a count for each reason.

=h packets_made read-only

Packets that engines and the user's elements have made.

=h bad_messages read-only

Messages from workers that made no sense.

=a TandemFromEdges, TandemIdle, TandemShard
*/
class TandemFront : public TandemShard, public ThreadSched
{
  public:
    const char *class_name() const override
    {
        return "TandemFront";
    }
    int configure_phase() const override
    {
        return CONFIGURE_PHASE_FIRST - 1;
    }
    int configure(Vector<String> &conf, ErrorHandler *errh) override;
    int initialize(ErrorHandler *errh) override;
    int initial_home_thread_id(const Element *element) override;

  private:
    int find_shards(ErrorHandler *errh);
    TandemShard *shard_of(const Element *element);
    int share_out(Element *element, ErrorHandler *errh);

    String _config;
    bool _check = false;
    TandemShard *_shards[TDM_BRIDGE_SHARDS] = {this};
    unsigned _shard_count = 1;
};

/*
=c

TandemFromEdges()

=s tandem

emits the frames that enter the chain

=d

Emits frames from the inside on output 0, and from the outside on output 1. In a replay, both come
from the feeder's one port, and their chain header is taken off.

=h packets_from_inside read-only

=h packets_from_outside read-only

=h bytes_in read-only

=a TandemFlowID, TandemToEdges
*/
class TandemFromEdges : public TandemElement
{
  public:
    const char *class_name() const override
    {
        return "TandemFromEdges";
    }
    const char *port_count() const override
    {
        return "0/2";
    }
    void add_handlers() override;
};

/*
=c

TandemFlowID()

=s tandem

checks each packet and gives it its flow

=d

Drops frames of an impossible length, verifies checksums, and finds or starts the packet's flow. A
flow has one ID for both directions, in IPv4 and IPv6, which its fragments and ICMP errors share.
It comes right after TandemFromEdges.

=h flows read-only

A JSON object with the flow table's counters.

=h bad_checksums read-only

=a TandemStep
*/
class TandemFlowID : public TandemElement
{
  public:
    const char *class_name() const override
    {
        return "TandemFlowID";
    }
    void add_handlers() override;

  protected:
    unsigned process(int side, tdm_buffer **buffers, unsigned count) override;
};

/*
=c

TandemStep(STEP)

=s tandem

runs one step of the chain, of any kind but click

=d

Gives each batch to the chain's step number STEP, counted from 1, and emits the packets that go on.
Those that the step keeps for a while, or makes, leave here too.

TandemBalance, TandemBlocklist, TandemDivert, TandemFirewall, TandemInspect, TandemLimit,
TandemMark, TandemMirror, TandemMonitor, TandemNAT and TandemRecord are other names for this
element, which insist on a step of that kind.

=h report read-only

A JSON object with the step's counters. Each member is also a read handler of its own, such as
C<rule_hits> for a firewall step, and C<inspected> for an inspect step.

=a TandemFlowID, TandemClick
*/
class TandemStep : public TandemElement
{
  public:
    struct Names {
        const char *element;
        const char *kind; /* NULL for any */
    };
    explicit TandemStep(Names names = {"TandemStep", nullptr}) : _names(names)
    {
    }
    const char *class_name() const override
    {
        return _names.element;
    }
    int configure(Vector<String> &conf, ErrorHandler *errh) override;
    void add_handlers() override;

    int step() const
    {
        return _step;
    }
    bool can_run(const char *kind) const;

    /* Once the chain has started, since only its step knows their names. */
    void add_counter_handlers();

  protected:
    unsigned process(int side, tdm_buffer **buffers, unsigned count) override;

  private:
    Names _names;
};

/*
=c

TandemClick(STEP)

=s tandem

a click step: passes packets to any other elements

=d

Sends packets from inputs 0 and 1 to outputs 2 and 3, as Ethernet frames with the MAC header and
timestamp annotations set. What arrives on inputs 2 and 3 is parsed, verified and tracked again,
and leaves on outputs 0 and 1.

Annotation bytes 40 to 47 tell it which packet a copy stands for. A packet that is freed without
coming back is counted as dropped, and any further one as made.

=h entered read-only

=h passed read-only

=h dropped read-only

=h made read-only

=h held read-only

=h retracked read-only

Packets that came back as part of another flow.

=a TandemFlowID
*/
class TandemClick : public TandemStep
{
  public:
    TandemClick();

    const char *port_count() const override
    {
        return "4/4";
    }
    void push_batch(int port, PacketBatch *batch) override;

  protected:
    unsigned process(int side, tdm_buffer **buffers, unsigned count) override;
};

/*
=c

TandemToEdges()

=s tandem

sends the frames that have crossed the chain

=d

Queues frames from input 0 for the outside, and from input 1 for the inside. It never blocks: a
frame that finds the queue full is dropped and counted. In a replay, it puts the chain header on.

=h packets_out read-only

=a TandemFromEdges
*/
class TandemToEdges : public TandemElement
{
  public:
    const char *class_name() const override
    {
        return "TandemToEdges";
    }
    const char *port_count() const override
    {
        return "2/0";
    }
    void add_handlers() override;

  protected:
    unsigned process(int side, tdm_buffer **buffers, unsigned count) override;
};

CLICK_ENDDECLS
