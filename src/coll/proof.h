// How a rank and an aggregator show each other that they know the token, without sending it.
//
// The rank's proof covers its whole request, with a challenge that the aggregator has given out and takes only once.
// The aggregator's proof covers that request, with the rank's own nonce, and its whole reply. So neither can be used
// again, for another group, or to point a rank at another reducer. A proof names no address, so whoever can pass the
// messages on between the two can read them, like an eavesdropper.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "coll/admission_wire.h"
#include "fabric/host.h"

namespace weft::coll {

// Any one of them will do. Having none is the same as having the empty one.
using Tokens = std::vector<std::string>;

Nonce drawNonce(fabric::Entropy& entropy);

Proofs prove(const Tokens& tokens, const AdmissionRequest& request);
Proofs prove(std::string_view token, const AdmissionRequest& request, const AdmissionReply& reply);

// The token that one of the proofs was made with, if it is among these.
std::optional<std::string> findProvenToken(const Tokens& tokens, const Proven<AdmissionRequest>& request);
bool isProven(const Tokens& tokens, const AdmissionRequest& request, const Proven<AdmissionReply>& reply);

}  // namespace weft::coll
