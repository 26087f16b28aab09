// An intrusive doubly linked list: linking allocates nothing, and an element can leave without knowing its list.
#pragma once

namespace weft::base {

template <class T, class Tag>
class List;

// Derive from this once for each list that the element can be in at one time, with a different tag each.
template <class Tag = void>
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() {
    if (linked()) bypass();
  }

  [[nodiscard]] bool linked() const { return next_ != this; }
  void unlink() {
    bypass();
    previous_ = next_ = this;
  }

 private:
  template <class, class>
  friend class List;

  void bypass() {
    Link* const previous = previous_;
    Link* const next = next_;
    previous->next_ = next;
    next->previous_ = previous;
  }
  void moveBefore(Link& successor) {
    if (linked()) bypass();
    Link* const previous = successor.previous_;
    previous_ = previous;
    previous->next_ = this;
    next_ = &successor;
    successor.previous_ = this;
  }

  Link* previous_ = this;
  Link* next_ = this;
};

// Does not own its elements. Inserting an element takes it out of the list that it was in.
template <class T, class Tag = void>
class List {
 public:
  class Iterator {
   public:
    explicit Iterator(Link<Tag>* at) : at_(at) {}
    T& operator*() const { return static_cast<T&>(*at_); }
    Iterator& operator++() {
      at_ = at_->next_;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    Link<Tag>* at_;
  };

  [[nodiscard]] bool empty() const { return !head_.linked(); }
  [[nodiscard]] T* front() const { return element(head_.next_); }
  [[nodiscard]] T* back() const { return element(head_.previous_); }
  [[nodiscard]] T* after(Link<Tag>& link) const { return element(link.next_); }
  [[nodiscard]] T* before(Link<Tag>& link) const { return element(link.previous_); }

  void pushBack(Link<Tag>& link) { link.moveBefore(head_); }
  void pushFront(Link<Tag>& link) { insertAfter(head_, link); }
  void insertAfter(Link<Tag>& position, Link<Tag>& link) {
    if (link.linked()) link.unlink();
    link.moveBefore(*position.next_);
  }
  T* popFront() {
    T* first = front();
    if (first != nullptr) first->Link<Tag>::unlink();
    return first;
  }

  template <class Predicate>
  [[nodiscard]] T* find(Predicate matches) const {
    for (T& candidate : *this) {
      if (matches(candidate)) return &candidate;
    }
    return nullptr;
  }

  [[nodiscard]] Iterator begin() const { return Iterator(head_.next_); }
  [[nodiscard]] Iterator end() const { return Iterator(&head_); }

 private:
  [[nodiscard]] T* element(Link<Tag>* link) const { return link == &head_ ? nullptr : &static_cast<T&>(*link); }

  mutable Link<Tag> head_;
};

}  // namespace weft::base
