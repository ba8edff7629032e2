import "ol/ol.css";
import { render } from "preact";

render(<h1>geoppd review</h1>, document.body);
