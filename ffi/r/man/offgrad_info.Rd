\name{offgrad_info}
\alias{offgrad_info}
\title{Which devices work}
\description{Prints which back ends and devices work, and what would mend the others.}
\usage{
offgrad_info()
}
\value{The report, invisibly.}
\examples{
offgrad_info()
}
