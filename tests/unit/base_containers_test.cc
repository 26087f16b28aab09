#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <set>
#include <vector>

#include "base/id_table.h"
#include "base/list.h"
#include "base/pool.h"
#include "unit/property.h"

namespace weft::base {
namespace {

using test::checkProperty;
using test::draw;

template <class Container>
auto drawFrom(Container& container) {
  return std::next(container.begin(), static_cast<ptrdiff_t>(draw(0, container.size() - 1)));
}

struct alignas(64) Counted {
  Counted(size_t& count, size_t given) : alive(count), value(given) { ++alive; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --alive; }

  size_t& alive;
  size_t value;
};

TEST_CASE("a pool's objects are aligned, distinct and destroyed once, and their storage is reused") {
  checkProperty([] {
    Pool<Counted> pool;
    size_t alive = 0;
    size_t mostAlive = 0;
    std::map<size_t, Counted*> objects;
    std::set<const Counted*> storage;
    for (size_t step = draw(1, 300); step > 0; --step) {
      if (objects.empty() || draw(0, 4) < 3) {
        objects[step] = &pool.make(alive, step);
        storage.insert(objects[step]);
        RC_ASSERT(reinterpret_cast<uintptr_t>(objects[step]) % alignof(Counted) == 0U);
      } else {
        const auto victim = drawFrom(objects);
        RC_ASSERT(victim->second->value == victim->first);
        pool.destroy(*victim->second);
        objects.erase(victim);
      }
      mostAlive = std::max(mostAlive, alive);
      RC_ASSERT(alive == objects.size());
      RC_ASSERT(pool.alive() == alive);
    }
    RC_ASSERT(storage.size() == mostAlive);
  });
}

TEST_CASE("an index pool gives each index to one holder, and refuses only when all are out") {
  checkProperty([] {
    const size_t capacity = draw(0, 20);
    IndexPool pool(static_cast<uint32_t>(capacity));
    std::set<uint32_t> held;
    for (size_t step = draw(1, 100); step > 0; --step) {
      if (!held.empty() && draw(0, 2) == 0) {
        pool.give(held.extract(drawFrom(held)).value());
      } else if (const std::optional<uint32_t> index = pool.take()) {
        RC_ASSERT(*index < capacity);
        RC_ASSERT(held.insert(*index).second);
      } else {
        RC_ASSERT(held.size() == capacity);
      }
      RC_ASSERT(pool.taken() == held.size());
    }
  });
}

TEST_CASE("an id finds its object until it is erased, and nothing afterwards") {
  checkProperty([] {
    IdTable<int> table;
    std::map<uint64_t, int> objects;
    std::vector<uint64_t> stale{0};
    const uint64_t firstSalt = test::drawBits();
    for (size_t step = draw(1, 100); step > 0; --step) {
      if (objects.empty() || draw(0, 1) == 0) {
        const uint64_t id = table.reserve(firstSalt + step).value_or(0);
        RC_ASSERT(table.find(id) == nullptr);
        table.bind(id, objects[id]);
      } else {
        stale.push_back(objects.extract(drawFrom(objects)).key());
        table.erase(stale.back());
      }
    }
    RC_ASSERT(table.size() == objects.size());
    for (auto& [id, object] : objects) RC_ASSERT(table.find(id) == &object);
    for (const uint64_t id : stale) RC_ASSERT(table.find(id) == nullptr);
  });
}

TEST_CASE("an intrusive list keeps the same order as std::list") {
  struct Element : Link<> {};
  checkProperty([] {
    std::array<Element, 6> elements;
    List<Element> list;
    std::list<Element*> model;
    for (size_t step = draw(1, 60); step > 0; --step) {
      Element& element = *drawFrom(elements);
      model.remove(&element);
      const size_t action = draw(0, 3);
      if (action == 0) {
        list.pushBack(element);
        model.push_back(&element);
      } else if (action == 1) {
        list.pushFront(element);
        model.push_front(&element);
      } else if (action == 2 && !model.empty()) {
        const auto position = drawFrom(model);
        list.insertAfter(**position, element);
        model.insert(std::next(position), &element);
      } else {
        element.unlink();
      }
    }
    for (Element* expected : model) RC_ASSERT(list.popFront() == expected);
    RC_ASSERT(list.empty());
  });
}

}  // namespace
}  // namespace weft::base
