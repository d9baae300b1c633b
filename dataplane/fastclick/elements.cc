#include "elements.hh"
#include "handlers.hh"

#include <click/args.hh>
#include <click/error.hh>
#include <click/master.hh>
#include <click/package.hh>
#include <click/router.hh>

#include <algorithm>
#include <cstdlib>
#include <cstring>

CLICK_DECLS

namespace
{

constexpr int SIDES = 2;
constexpr int COOKIE_ANNO = 40;
constexpr uint64_t SECOND_NS = 1000000000;

/* To write to a shared packet, Click copies its whole buffer. Up to this size the copy comes from
 * Click's pool, and not from the heap. */
constexpr uint32_t POOLED_BUFFER = 2048;

class Batch
{
  public:
    void add(Packet *packet)
    {
        if (_count++)
            _last->set_next(packet);
        else
            _first = packet;
        _last = packet;
    }
    void send(BatchElement *from, int port) const
    {
        if (_count)
            from->output_push_batch(port,
                                    PacketBatch::make_from_simple_list(_first, _last, _count));
    }

  private:
    Packet *_first = nullptr, *_last = nullptr;
    unsigned _count = 0;
};

/* A packet from Click's pool whose data is the frame, in its mbuf. */
Packet *view(const tdm_bridge_frame &frame, Packet::buffer_destructor_type destructor,
             void *argument)
{
    uint32_t used = frame.headroom + frame.len;
    uint32_t tailroom = frame.tailroom;
    if (used <= POOLED_BUFFER)
        tailroom = std::min(tailroom, POOLED_BUFFER - used);
    Packet *packet = Packet::make(frame.data, frame.len, destructor, argument,
                                  static_cast<int>(frame.headroom), static_cast<int>(tailroom));
    if (!packet)
        abort(); /* the heap has run out */
    return packet;
}

void release_handle(unsigned char *, size_t, void *handle)
{
    tdm_bridge_release(static_cast<tdm_click_handle *>(handle));
}

template <typename T> Element *create(uintptr_t)
{
    return new T;
}

template <typename T> void provide()
{
    click_add_element_type(T().class_name(), create<T>, 0);
}

const TandemStep::Names CLICK_STEP = {"TandemClick", "click"};

/* The names that were released before TandemStep. A new kind of step needs none. */
const TandemStep::Names STEP_ALIASES[] = {
    {"TandemBalance", "balance"},   {"TandemBlocklist", "blocklist"}, {"TandemDivert", "divert"},
    {"TandemFirewall", "firewall"}, {"TandemInspect", "inspect"},     {"TandemLimit", "limit"},
    {"TandemMark", "mark"},         {"TandemMirror", "mirror"},       {"TandemMonitor", "monitor"},
    {"TandemNAT", "nat"},           {"TandemRecord", "record"},
};

Element *create_alias(uintptr_t index)
{
    return new TandemStep(STEP_ALIASES[index]);
}

} // namespace

TandemElement::TandemElement()
{
    in_batch_mode = BATCH_MODE_YES;
}

int TandemElement::initialize(ErrorHandler *errh)
{
    for (int port = 0; port < std::min(noutputs(), SIDES); port++) {
        auto *next = dynamic_cast<TandemElement *>(output(port).element());
        if (next && next->_shard != _shard)
            return errh->error("output %d leads into another shard", port);
        if (!next || output(port).port() != port)
            return errh->error("output %d must lead to input %d of a Tandem element", port, port);
    }
    return 0;
}

void TandemElement::emit(int side, tdm_buffer **buffers, unsigned count)
{
    Batch batch;
    for (unsigned i = 0; i < count; i++)
        batch.add(view(tdm_bridge_frame_of(buffers[i]), Packet::empty_destructor, buffers[i]));
    batch.send(this, side);
}

void TandemElement::push(int port, Packet *packet)
{
    push_batch(port, PacketBatch::make_from_packet(packet));
}

void TandemElement::push_batch(int port, PacketBatch *batch)
{
    /* Batches begin in emit(), and only shrink. */
    Packet *packets[TDM_BRIDGE_BURST];
    tdm_buffer *buffers[TDM_BRIDGE_BURST];
    unsigned count = 0;
    for (Packet *packet = batch->first(); packet; packet = packet->next()) {
        assert(count < TDM_BRIDGE_BURST && packet->buffer_destructor() == Packet::empty_destructor);
        packets[count] = packet;
        buffers[count++] = static_cast<tdm_buffer *>(packet->destructor_argument());
    }
    unsigned going = process(port, buffers, count);

    Batch onward;
    for (unsigned i = 0, next = 0; i < count; i++) {
        if (next < going && packets[i]->destructor_argument() == buffers[next]) {
            onward.add(packets[i]);
            next++;
        } else {
            packets[i]->kill_nonatomic();
        }
    }
    onward.send(this, port);
}

unsigned TandemElement::process(int, tdm_buffer **, unsigned count)
{
    return count;
}

String TandemElement::read_field(const char *name) const
{
    char *json = tdm_bridge_shard_read(_shard, _step, name);
    String text(json ? json : "");
    free(json);
    return text;
}

void TandemElement::add_field(const char *name)
{
    auto read = [](int, String &text, Element *element, const Handler *handler, ErrorHandler *) {
        text = static_cast<TandemElement *>(element)->read_field(handler->name().c_str());
        return 0;
    };
    set_handler(String(name), Handler::f_read, read); /* Click copies only a String */
}

void TandemElement::add_fields(std::initializer_list<const char *> names)
{
    for (const char *name : names)
        add_field(name);
}

int TandemStep::configure(Vector<String> &conf, ErrorHandler *errh)
{
    int number = 0;
    if (Args(conf, this, errh).read_mp("STEP", number).complete() < 0)
        return -1;
    if (number < 1 || number > TDM_BRIDGE_STEPS)
        return errh->error("STEP must be from 1 to %d", TDM_BRIDGE_STEPS);
    _step = number - 1;
    return 0;
}

bool TandemStep::can_run(const char *kind) const
{
    return _names.kind ? strcmp(kind, _names.kind) == 0 : strcmp(kind, CLICK_STEP.kind) != 0;
}

void TandemStep::add_handlers()
{
    add_read_handler("report", [](Element *element, void *) {
        return static_cast<TandemStep *>(element)->read_field(nullptr);
    });
}

void TandemStep::add_counter_handlers()
{
    auto add = [](void *context, const char *name) {
        auto *step = static_cast<TandemStep *>(context);
        if (!Router::handler(step, name)) /* Click's own, such as `name`, stay */
            step->add_field(name);
    };
    tdm_bridge_list_fields(_step, add, this);
}

unsigned TandemStep::process(int, tdm_buffer **buffers, unsigned count)
{
    return tdm_bridge_shard_cross(_shard, _step, buffers, count);
}

void TandemIdle::turn(unsigned shard, bool worked)
{
    tdm_bridge_shard_idle(shard, worked);
    if (worked)
        return;
    _sleeps++;
    /* The driver looks at its timers once in thousands of turns, which now last milliseconds. */
    home_thread()->timer_set().run_timers(home_thread(), master());
}

void TandemIdle::add_handlers()
{
    add_data_handlers("sleeps", Handler::f_read, &_sleeps);
}

TandemShard::TandemShard() : _task(this)
{
}

int TandemShard::configure(Vector<String> &conf, ErrorHandler *errh)
{
    if (Args(conf, this, errh).read_mp("SHARD", _shard).complete() < 0)
        return -1;
    if (_shard < 1 || _shard >= TDM_BRIDGE_SHARDS)
        return errh->error("SHARD must be from 1 to %d", TDM_BRIDGE_SHARDS - 1);
    return name().find_right('/') > 0 ? 0 : errh->error("it must be in a compound element");
}

bool TandemShard::encloses(const Element *element) const
{
    return element->name().starts_with(name().substring(0, name().find_right('/') + 1));
}

int TandemShard::adopt(Element *element, ErrorHandler *errh)
{
    if (auto *own = dynamic_cast<TandemElement *>(element))
        own->join(_shard);
    if (auto *idle = dynamic_cast<TandemIdle *>(element))
        _idle = idle;
    if (auto *source = dynamic_cast<TandemFromEdges *>(element))
        _source = source;
    if (auto *step = dynamic_cast<TandemStep *>(element)) {
        const char *kind = tdm_bridge_kind(step->step());
        if (!kind || !step->can_run(kind) || _steps[step->step()])
            return errh->error("%s is not the chain's step %d", step->name().c_str(),
                               step->step() + 1);
        _steps[step->step()] = step;
        step->add_counter_handlers();
    }
    return 0;
}

int TandemShard::begin(bool takes_turns, ErrorHandler *errh)
{
    String where = _shard ? " in shard " + String(_shard) : String();
    for (int i = 0; i < TDM_BRIDGE_STEPS; i++) {
        if (tdm_bridge_kind(i) && !_steps[i])
            return errh->error("the chain's step %d has no element%s", i + 1, where.c_str());
    }
    if (!_source)
        return errh->error("there is no TandemFromEdges%s", where.c_str());
    _entered = _shard == 0;
    _task.initialize(this, takes_turns);
    return 0;
}

void TandemShard::route(void *context, int after, int side, tdm_buffer **buffers, unsigned count)
{
    auto *shard = static_cast<TandemShard *>(context);
    (after == TDM_BRIDGE_NO_STEP ? shard->_source : shard->_steps[after])
        ->emit(side, buffers, count);
}

bool TandemShard::run_task(Task *)
{
    if (!_entered) {
        tdm_bridge_shard_enter(_shard);
        _entered = true;
    }
    bool worked = tdm_bridge_shard_turn(_shard);
    if (tdm_bridge_stopped()) {
        if (_shard == 0)
            router()->set_runcount(Router::STOP_RUNCOUNT);
        return worked;
    }
    if (_idle)
        _idle->turn(_shard, worked);
    _task.fast_reschedule();
    return worked;
}

void TandemShard::add_handlers()
{
    add_fields({"in_flight", "dropped", "packets_made", "bad_messages"});
}

int TandemFront::configure(Vector<String> &conf, ErrorHandler *errh)
{
    if (master()->nthreads() > 1)
        router()->set_thread_sched(this);
    int status = Args(conf, this, errh)
                     .read_mp("CONFIG", FilenameArg(), _config)
                     .read("CHECK", _check)
                     .complete();
    return status < 0 ? status : find_shards(errh);
}

int TandemFront::find_shards(ErrorHandler *errh)
{
    for (Element *element : router()->elements()) {
        auto *other = dynamic_cast<TandemShard *>(element);
        if (!other || other->shard() < 1 || other->shard() >= TDM_BRIDGE_SHARDS)
            continue;
        if (_shards[other->shard()])
            return errh->error("there are two TandemShard(%u)", other->shard());
        _shards[other->shard()] = other;
    }
    while (_shard_count < TDM_BRIDGE_SHARDS && _shards[_shard_count])
        _shard_count++;
    return 0;
}

TandemShard *TandemFront::shard_of(const Element *element)
{
    for (unsigned i = 1; i < _shard_count; i++) {
        if (_shards[i]->encloses(element))
            return _shards[i];
    }
    return this;
}

int TandemFront::initial_home_thread_id(const Element *element)
{
    return static_cast<int>(shard_of(element)->shard());
}

int TandemFront::share_out(Element *element, ErrorHandler *errh)
{
    TandemShard *owner = shard_of(element);
    if (owner->adopt(element, errh) < 0)
        return -1;
    if (master()->nthreads() == 1)
        return 0;
    if (router()->home_thread_id(element) != initial_home_thread_id(element))
        return errh->error("%s must stay on the thread of its shard", element->name().c_str());
    ConfinedHandler::confine(element, owner->shard());
    return 0;
}

int TandemFront::initialize(ErrorHandler *errh)
{
    if (_check)
        _Exit(0);
    if (!dpdk_enabled)
        return errh->error("run Click with --dpdk, on one core for each shard");
    auto threads = static_cast<unsigned>(master()->nthreads());
    void *contexts[TDM_BRIDGE_SHARDS];
    std::copy_n(_shards, _shard_count, contexts);
    if (const char *problem =
            tdm_bridge_start_shards(_config.c_str(), route, contexts, _shard_count, threads))
        return errh->error("%s", problem);
    for (Element *element : router()->elements()) {
        if (share_out(element, errh) < 0)
            return -1;
    }
    for (unsigned i = 0; i < _shard_count; i++) {
        if (_shards[i]->begin(i < threads, errh) < 0)
            return -1;
    }
    return 0;
}

void TandemFromEdges::add_handlers()
{
    add_fields({"packets_from_inside", "packets_from_outside", "bytes_in"});
}

unsigned TandemFlowID::process(int, tdm_buffer **buffers, unsigned count)
{
    return tdm_bridge_shard_admit(_shard, buffers, count);
}

void TandemFlowID::add_handlers()
{
    add_fields({"flows", "bad_checksums"});
}

TandemClick::TandemClick() : TandemStep(CLICK_STEP)
{
}

unsigned TandemClick::process(int side, tdm_buffer **buffers, unsigned count)
{
    Batch held;
    count = TandemStep::process(side, buffers, count);
    for (unsigned i = 0; i < count; i++) {
        uint64_t cookie;
        tdm_bridge_frame frame = tdm_bridge_frame_of(buffers[i]);
        Packet *packet = view(frame, release_handle,
                              tdm_bridge_shard_handle(_shard, _step, buffers[i], &cookie));
        packet->set_anno_u64(COOKIE_ANNO, cookie);
        packet->set_mac_header(packet->data());
        packet->set_timestamp_anno(
            Timestamp::make_nsec(static_cast<Timestamp::seconds_type>(frame.time_ns / SECOND_NS),
                                 frame.time_ns % SECOND_NS));
        held.add(packet);
    }
    held.send(this, SIDES + side);
    return 0;
}

void TandemClick::push_batch(int port, PacketBatch *batch)
{
    if (port < SIDES) {
        TandemStep::push_batch(port, batch);
        return;
    }
    for (Packet *packet = batch->first(), *next; packet; packet = next) {
        next = packet->next();
        bool sole = packet->buffer_destructor() == release_handle && !packet->shared();
        auto *holder =
            static_cast<tdm_click_handle *>(sole ? packet->destructor_argument() : nullptr);
        if (tdm_bridge_shard_reinject(_shard, _step, port - SIDES, packet->data(), packet->length(),
                                      packet->anno_u64(COOKIE_ANNO), holder))
            packet->set_buffer_destructor(Packet::empty_destructor);
        packet->kill();
    }
}

unsigned TandemToEdges::process(int, tdm_buffer **buffers, unsigned count)
{
    tdm_bridge_shard_leave(_shard, buffers, count);
    return 0;
}

void TandemToEdges::add_handlers()
{
    add_fields({"packets_out"});
}

CLICK_ENDDECLS

/* Click calls this when a configuration requires the package. */
extern "C" int init_module()
{
    CLICK_USING_DECLS
    provide<TandemClick>();
    provide<TandemFlowID>();
    provide<TandemFromEdges>();
    provide<TandemFront>();
    provide<TandemIdle>();
    provide<TandemShard>();
    provide<TandemStep>();
    provide<TandemToEdges>();
    uintptr_t index = 0;
    for (const auto &names : STEP_ALIASES)
        click_add_element_type(names.element, create_alias, index++);
    click_provide("tandem");
    return 0;
}
