/* Keeps each element's handlers on the thread of its shard. Click calls a handler from whichever
 * thread asks, while most elements, and all of the library, are for one thread. */
#pragma once

#include "elements.hh"

#include <click/error.hh>
#include <click/router.hh>

#include <deque>

CLICK_DECLS

class ConfinedHandler
{
  public:
    /* Replaces all that the element has by now. They last as long as the process. */
    static void confine(Element *element, unsigned shard)
    {
        static std::deque<ConfinedHandler> all;
        Vector<int> indexes;
        Router::element_hindexes(element, indexes);
        size_t first = all.size();
        for (int index : indexes)
            all.push_back(ConfinedHandler(*Router::handler(element->router(), index), shard));
        for (size_t i = first; i < all.size(); i++) {
            const Handler &own = all[i]._own;
            Router::set_handler(element, own.name(), own.flags(), dispatch, &all[i], &all[i]);
        }
    }

  private:
    struct Call {
        const Handler &handler;
        int operation;
        String &text;
        Element *element;
        ErrorHandler *errh;
        int result;
    };

    ConfinedHandler(const Handler &own, unsigned shard) : _own(own), _shard(shard)
    {
    }

    static void run(void *argument)
    {
        auto *call = static_cast<Call *>(argument);
        if (call->operation == Handler::f_write)
            call->result = call->handler.call_write(call->text, call->element, call->errh);
        else
            call->text = call->handler.call_read(call->element, call->text, call->errh);
    }

    static int dispatch(int operation, String &text, Element *element, const Handler *handler,
                        ErrorHandler *errh)
    {
        const auto *self = static_cast<const ConfinedHandler *>(handler->user_data(operation));
        Call call = {self->_own, operation, text, element, errh, 0};
        unsigned thread = click_current_cpu_id();
        if (thread == self->_shard)
            run(&call);
        else if (thread != 0 || !tdm_bridge_call(self->_shard, run, &call))
            return errh->error(
                "%s is in shard %u. Ask it there, or from a socket or a timer of shard 0",
                element->name().c_str(), self->_shard);
        return call.result;
    }

    Handler _own;
    unsigned _shard;
};

CLICK_ENDDECLS
